#include "api/optimizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <map>

#include "api/compile/pass_catalog.h"
#include "api/inspect/observe_call.h"
#include "api/method_call.h"
#include "frontend/files/file.h"
#include "frontend/files/file_kinds.h"
#include "frontend/graphs/graphml.h"
#include "frontend/graphs/graphviz.h"
#include "frontend/script/hooks.h"
#include "frontend/script/writing/archive_writer.h"
#include "ir/graph/parser.h"
#include "ir/printer.h"
#include "passes/inference/optimize_for_inference.h"
#include "runtime/dispatch/dispatcher.h"

namespace relight {
namespace {

/// The graphs in `input`, or nothing if it looks like neither IR text nor GraphML.
std::optional<std::vector<NamedGraph>> read_graphs(const Input& input, const std::filesystem::path& path) {
  const std::string head = input.head();
  if (is_zip(head)) return std::nullopt;
  const std::string text = input.text();
  if (path.extension() == ".graphml" || head.find("<graphml") != std::string::npos) {
    try {
      return parse_graphml(text, Dispatcher::instance());
    } catch (const Error& error) {
      fail(ErrorKind::File, "cannot read {}: {}", path.string(), error.what());
    }
  }
  if (path.extension() != ".ir" && text.find("graph(") == std::string::npos) return std::nullopt;
  return parse_graphs(text, Dispatcher::instance(), path.string());
}

std::vector<std::string> choose_methods(const Module& module, const Optimizer::Settings& settings) {
  const std::vector<std::string> all = callable_methods(module);
  std::vector<std::string> chosen;
  const auto add = [&](const std::string& name) {
    bool exists = false;
    for (const std::string& method : all) {
      if (method != name && without_overload_suffix(method) != name) continue;
      exists = true;
      if (std::ranges::count(chosen, method) == 0) chosen.push_back(method);
    }
    return exists;
  };
  const auto require = [&](const std::string& name) {
    if (!add(name))
      fail(ErrorKind::Usage, "the model has no method '{}'; it has {}", name, fmt::format("{}", fmt::join(all, ", ")));
  };
  settings.method ? require(*settings.method) : static_cast<void>(add("forward"));
  for (const std::string& name : settings.other_methods.value_or(std::vector<std::string>())) require(name);
  const bool is_archive = settings.format == OutputFormat::Archive;
  for (const std::string& name :
       chosen.empty() || (is_archive && !settings.other_methods) ? all : std::vector<std::string>())
    add(name);
  if (is_archive && std::ranges::count(chosen, "forward") > 0) {
    for (const Function* hook : hooks_of(module.type())) add(hook->name());
  }
  return chosen;
}

Pipeline default_pipeline(const Optimizer::Settings& settings) {
  if (settings.options.opt_level == 0) return {};
  if (settings.format == OutputFormat::Archive) return inference_pipeline(Purpose::Saving);
  return inference_pipeline(settings.inputs && settings.options.opt_level == 2 ? Purpose::Compiling
                                                                               : Purpose::Interpreting);
}

}  // namespace

OutputFormat output_format(const std::filesystem::path& path) {
  using enum OutputFormat;
  static const std::map<std::string, OutputFormat> formats{{"", Text},
                                                           {".ir", Text},
                                                           {".txt", Text},
                                                           {".pt", Archive},
                                                           {".pth", Archive},
                                                           {".ts", Archive},
                                                           {".jit", Archive},
                                                           {".torchscript", Archive},
                                                           {".graphml", GraphMl},
                                                           {".dot", Dot},
                                                           {".gv", Dot},
                                                           {".svg", Svg}};
  const auto found = formats.find(path.extension());
  if (found == formats.end())
    fail(ErrorKind::Usage, "cannot tell what to write to {}; end its name with .pt, .ir, .graphml, .dot or .svg",
         path.string());
  return found->second;
}

/// Either a module and some of its methods, or bare graphs.
struct Optimizer::Subject {
  std::optional<Archive> archive;
  std::vector<std::string> methods;
  std::vector<NamedGraph> bare;
  Unit unit;
  bool is_whole = true;  ///< No pass has run and no method is left out, so no attribute has become useless.
};

std::vector<std::string> Optimizer::pass_names() { return PassCatalog().names(); }

Optimizer::Optimizer(const std::filesystem::path& path, Settings settings)
    : settings_(std::move(settings)), subject_(std::make_unique<Subject>()) {
  const LimitScope limits(settings_.options.limits);
  const std::string piped = path == "-" ? std::string(std::istreambuf_iterator(std::cin), {}) : "";
  const Input input = path == "-" ? Input(piped) : Input::open(path);
  std::optional<std::vector<NamedGraph>> graphs = read_graphs(input, path == "-" ? "<stdin>.ir" : path);
  if (!graphs) {
    const auto model = path == "-" ? Model::load_bytes(piped, {.opt_level = 0}) : Model::load(path, {.opt_level = 0});
    adopt(*model, model->module());
    return;
  }
  if (settings_.format == OutputFormat::Archive || settings_.inputs)
    fail(ErrorKind::Usage, "{} holds graphs but no module, so it can be neither saved as an archive nor run",
         path.string());
  if (settings_.method || settings_.other_methods)
    fail(ErrorKind::Usage, "{} holds graphs but no module, so it has no methods to choose from", path.string());
  subject_->bare = std::move(*graphs);
  for (const NamedGraph& function : subject_->bare) subject_->unit.graphs.push_back(function.graph.get());
}

Optimizer::Optimizer(const Model& model, const Module& module, Settings settings)
    : settings_(std::move(settings)), subject_(std::make_unique<Subject>()) {
  adopt(model, module);
}

Optimizer::~Optimizer() = default;

void Optimizer::adopt(const Model& model, const Module& module) {
  subject_->methods = choose_methods(module, settings_);
  subject_->is_whole = !settings_.other_methods;
  const ModuleCopy copy(module, subject_->methods);
  subject_->unit = copy.unit;
  subject_->archive = {.module = copy.module, .extra_files = model.metadata().extra_files};
  if (module.type().name() == model.module().type().name())
    subject_->archive->traced_inputs = model.metadata().traced_inputs;
}

int64_t Optimizer::count_nodes() const {
  int64_t count = 0;
  for (const Graph* graph : subject_->unit.graphs)
    for_each_node(graph->block(), [&](const JitNode* /*node*/) { ++count; });
  return count;
}

std::vector<PassRun> Optimizer::run() {
  std::optional<PassCatalog> catalog;
  const Pipeline pipeline =
      settings_.passes ? catalog.emplace().pipeline_of(*settings_.passes, subject_->unit) : default_pipeline(settings_);
  std::vector<PassRun> runs;
  int64_t nodes = count_nodes();
  const auto is_allowed = [&](const Pass& /*pass*/) {
    return std::ssize(runs) < settings_.most_passes.value_or(INT64_MAX);
  };
  const auto record = [&](const Pass& pass, bool has_changed, std::chrono::duration<double> time) {
    const int64_t before = std::exchange(nodes, has_changed ? count_nodes() : nodes);
    runs.push_back({pass.name, has_changed, before, nodes, time.count()});
    subject_->is_whole = false;
    if (settings_.after_each) settings_.after_each(runs.back());
  };
  const LimitScope limits(settings_.options.limits);
  try {
    run_within_limits(pipeline, subject_->unit, {settings_.verifies_each, is_allowed, record});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Model) throw;
    fail(ErrorKind::File, "cannot optimize it: {}", error.what());
  }
  return runs;
}

std::vector<NamedGraph> Optimizer::graphs() const {
  if (!subject_->archive) return subject_->bare;
  const auto owner = std::make_shared<Module>(subject_->archive->module);
  const Reach reach(*owner, subject_->methods);
  std::vector<NamedGraph> graphs;
  for (const Function* function : reach.functions())
    graphs.push_back({function->qualified_name().str(), {owner, &function->graph()}});
  return graphs;
}

std::string Optimizer::picture() const {
  if (!settings_.inputs) return to_dot(graphs());
  const MemberPath method{settings_.method.value_or("forward")};
  return to_dot(graphs(), observe_call(subject_->archive->module, method, *settings_.inputs, settings_.options));
}

void Optimizer::write(const std::filesystem::path& path) const {
  switch (settings_.format) {
    case OutputFormat::Text: write_file(path, to_string(graphs(), {.most_elements = INT64_MAX})); break;
    case OutputFormat::GraphMl: write_file(path, to_graphml(graphs())); break;
    case OutputFormat::Dot: write_file(path, picture()); break;
    case OutputFormat::Svg: write_file(path, render_svg(picture())); break;
    case OutputFormat::Archive: {
      const Reach reach(subject_->archive->module, subject_->methods);
      write_archive(path, *subject_->archive, subject_->is_whole ? nullptr : &reach, Dispatcher::instance(),
                    run_method);
    }
  }
}

void save(const Session& session, const std::filesystem::path& path, const MemberPath& member) {
  const std::shared_ptr<const Model> model = session.model();
  Optimizer optimizer(*model, session.snapshot(member), {.format = OutputFormat::Archive, .options = model->options()});
  optimizer.run();
  optimizer.write(path);
}

}  // namespace relight
