// What the code in the manual may use without including it.
#pragma once

#include <gtest/gtest.h>

#include <iostream>

#include "primitiv/primitiv.h"
