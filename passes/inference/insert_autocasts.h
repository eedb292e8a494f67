#pragma once

#include "ir/graph/graph.h"

namespace relight {

/// Replaces each autocast scope by the conversions that it stands for, so that a call's meaning no longer depends on
/// where it is.
///
///     %outer = relight::enter_autocast("cpu", None, True)       %a = aten::_autocast_to_reduced_precision(%x, ...)
///     %y = aten::mm(%x, %x)                          becomes    %y = aten::mm(%a, %a)
///     relight::exit_autocast(%outer)
///
/// A scope stays while its settings are not constants, or it holds a call that is not inlined. Run before any pass that
/// folds, merges or moves calls. Returns whether the graph changed.
bool insert_autocasts(Graph& graph);

}  // namespace relight
