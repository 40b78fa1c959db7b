// The whole interface of the models library: published models, generation and fine-tuning. Link primitiv::models, or
// -lprimitiv-models -lprimitiv-text -lprimitiv-data -lprimitiv.
#pragma once

#include "primitiv/data.h"
#include "primitiv/models/adapter.h"
#include "primitiv/models/classifiers.h"
#include "primitiv/models/examples.h"
#include "primitiv/models/generation.h"
#include "primitiv/models/trainer.h"
#include "primitiv/primitiv.h"
#include "primitiv/text.h"
