#pragma once

/// Tells a program that these headers are Relight's.
#define RELIGHT_LIBTORCH 1

// The release of libtorch whose API these headers follow.
#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 13
#define TORCH_VERSION_PATCH 0
#define TORCH_VERSION "2.13.0"
