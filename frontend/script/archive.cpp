#include "frontend/script/archive.h"

#include <algorithm>
#include <charconv>

#include "frontend/script/debug_records.h"
#include "frontend/script/frozen_objects.h"
#include "frontend/script/importer.h"
#include "frontend/script/source_parser.h"
#include "frontend/script/upgraders.h"
#include "ir/budget.h"

namespace relight {
namespace {

/// Each error reads these records, and can do without them.
constexpr int64_t largest_debug_pickle = int64_t{64} << 20;

int read_version(const Container& container) {
  const std::string text = container.read(container.has(".data/version") ? ".data/version" : "version");
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  if (version < 1 || version > newest_format_version) {
    fail(ErrorKind::File, "its format version is {}, and Relight reads 1 to {}", version, newest_format_version);
  }
  return version;
}

/// Adds the source's size to `total_bytes`.
std::shared_ptr<const Source> read_source(const Container& container, const QualifiedName& module,
                                          int64_t& total_bytes) {
  std::string file = "code/" + module.str();
  std::ranges::replace(file, '.', '/');
  file += ".py";
  if (!container.has(file)) return nullptr;
  check_limit(&Limits::source_bytes, total_bytes += container.size(file), "the size of its code");
  auto source = std::make_shared<Source>(Source{.file = file, .text = container.read(file)});
  if (container.has(file + ".debug_pkl") && container.size(file + ".debug_pkl") <= largest_debug_pickle) {
    source->origin = [records = container.read(file + ".debug_pkl")](uint32_t offset) {
      return find_origin(records, offset);
    };
  }
  return source;
}

/// What the `__setstate__` methods of an archive may use.
Budget::Terms setup_terms(int64_t archive_bytes) {
  const Limits& limits = Limits::current();
  return {.bytes = limits.folded_bytes + (Limits::folded_per_weight * archive_bytes),
          .steps = limits.setup_steps + archive_bytes,
          .byte_limit = &Limits::folded_bytes,
          .step_limit = &Limits::setup_steps};
}

PickleContext pickle_context(Importer& importer, const MethodRunner& run, Budget& setup) {
  return {
      .named_type =
          [&](const QualifiedName& name) {
            TypePtr type = importer.find_type(name);
            if (!type) fail(ErrorKind::File, "its code does not define the class {}", name.str());
            return type;
          },
      .annotated_type =
          [&](const std::string& annotation) {
            return importer.resolve_type(parse_expression(std::make_shared<Source>(Source{"<type tag>", annotation})));
          },
      .run =
          [&](const Function& method, Args arguments) {
            importer.compile_pending();
            const BudgetScope scope(&setup);
            run(method, arguments);
          },
  };
}

}  // namespace

Archive read_archive(const Container& container, const SchemaTable& schemas, const MethodRunner& run) {
  if (!container.has("constants.pkl")) {
    fail(ErrorKind::File,
         "it is a torch.save checkpoint, which has no code; save the model with torch.export.save or torch.jit.save");
  }
  Archive archive{
      .version = read_version(container), .records = container.names(), .extra_files = container.read_folder("extra/")};
  int64_t source_bytes = 0;
  const auto find_source = [&](const QualifiedName& module) {
    std::shared_ptr<const Source> source = read_source(container, module, source_bytes);
    if (source) archive.code[source->file] = source->text;
    return source;
  };
  Importer importer(find_source, schemas, archive.version);
  Budget setup(setup_terms(container.file_size()));
  PickleContext context = pickle_context(importer, run, setup);

  importer.set_constants(container.read_pickle("constants", context).items());
  const IValue root = container.read_pickle("data", context);
  if (!root.is(IValue::Kind::Object)) fail(ErrorKind::File, "its data.pkl holds no module");
  importer.compile_pending();
  archive.module = {root.to_object(), {importer.unit()}};
  thaw_custom_objects(archive.module);

  if (container.has("traced_inputs.pkl")) {
    context.allows_empty_records = true;
    const IValue inputs = container.read_pickle("traced_inputs", context);
    for (const auto& [method, arguments] : inputs.to_dict().entries())
      archive.traced_inputs[method.to_str()] = arguments.items();
  }
  return archive;
}

}  // namespace relight
