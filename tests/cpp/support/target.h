// Where the kernel tests' files run: in this process, or on another processor.
//
// INGOT_TEST_TARGET is a shell command that starts tests/deploy/agent.cpp there, such as
// "qemu-aarch64 agent" or "ssh board ./agent". Compiling and checking stay on this host.
#pragma once

#include "backends/cpu/run/isa.h"
#include "support/target_call.h"

namespace ingot::target {

cpu::Isa best_isa();  // within what INGOT_CPU_ISA allows

// Runs the call under this process's INGOT_CPU_ISA, and throws a CompileError if it fails.
void run(Call& call);

}  // namespace ingot::target
