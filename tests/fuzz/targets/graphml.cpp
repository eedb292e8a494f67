#include "frontend/graphs/graphml.h"

#include "runtime/dispatch/dispatcher.h"
#include "tests/fuzz/fuzz.h"

void relight::fuzz(std::string_view input) { to_graphml(parse_graphml(input, Dispatcher::instance())); }
