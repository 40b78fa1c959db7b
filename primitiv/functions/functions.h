// All functions and operators.
#pragma once

#include "primitiv/functions/attention.h"
#include "primitiv/functions/comparison.h"
#include "primitiv/functions/elementwise.h"
#include "primitiv/functions/generation.h"
#include "primitiv/functions/linear_maps.h"
#include "primitiv/functions/lookup.h"
#include "primitiv/functions/normalization.h"
#include "primitiv/functions/objectives.h"
#include "primitiv/functions/products.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/functions/recompute.h"
#include "primitiv/functions/reductions.h"
#include "primitiv/functions/sources.h"
#include "primitiv/functions/special.h"
#include "primitiv/functions/types.h"
