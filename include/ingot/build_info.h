/* How this copy of Ingot was built. */
#ifndef INGOT_BUILD_INFO_H
#define INGOT_BUILD_INFO_H

#include "ingot/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A JSON object: the version, the toolchain, the system, and each option of docs/building.md. */
INGOT_API const char* ingot_build_info(void);

#ifdef __cplusplus
}
#endif

#endif /* INGOT_BUILD_INFO_H */
