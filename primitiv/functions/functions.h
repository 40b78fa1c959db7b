// All functions and operators.
#pragma once

#include "primitiv/functions/elementwise.h"
#include "primitiv/functions/products.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/functions/reductions.h"
#include "primitiv/functions/sources.h"
