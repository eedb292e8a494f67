#include "ir/graph/parser.h"
#include "ir/printer.h"
#include "runtime/dispatch/dispatcher.h"
#include "tests/fuzz/fuzz.h"

void relight::fuzz(std::string_view input) { to_string(parse_graphs(std::string(input), Dispatcher::instance())); }
