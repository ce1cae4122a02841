# Lies at the top of a Python environment, where CMake looks by itself once that is on the PATH, and
# leads on to the libraries inside the package.
file(GLOB ingot_configs
  "${CMAKE_CURRENT_LIST_DIR}/../../python3*/*-packages/ingot/lib/cmake/ingot/ingot-config.cmake")
if(ingot_configs)
  list(GET ingot_configs 0 ingot_config)
  include("${ingot_config}")
else()
  set(ingot_FOUND FALSE)
  set(ingot_NOT_FOUND_MESSAGE "set ingot_ROOT to the folder of the installed Python package ingot")
endif()
