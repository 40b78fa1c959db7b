// PRIMITIV_TEST_EMULATED   if set, skips the cases that start processes or limit memory, which QEMU does not emulate
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#define SKIP_IF_EMULATED() \
  if (std::getenv("PRIMITIV_TEST_EMULATED") != nullptr) GTEST_SKIP() << "an emulator is in the way"
