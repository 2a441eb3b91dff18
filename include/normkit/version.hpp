// The version, stated once: CMake reads it from here.
#pragma once

#define NORMKIT_VERSION_MAJOR 0
#define NORMKIT_VERSION_MINOR 2
#define NORMKIT_VERSION_PATCH 0
