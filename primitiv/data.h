// The whole interface of the data library, which reads images, tables and archives. Link primitiv::data, or
// -lprimitiv-data -lprimitiv.
#pragma once

#include "primitiv/data/csv.h"
#include "primitiv/data/image.h"
#include "primitiv/data/image_loader.h"
#include "primitiv/data/npz.h"
#include "primitiv/data/transforms.h"
