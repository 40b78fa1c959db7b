// The OpenGL backend: turns the steps of a plan into dispatches.
#pragma once

#include "primitiv/devices/opengl/queue.h"

namespace primitiv::devices::opengl {

std::unique_ptr<plan::Backend> make_backend(std::shared_ptr<Connection> connection, const Hardware &hardware);

}  // namespace primitiv::devices::opengl
