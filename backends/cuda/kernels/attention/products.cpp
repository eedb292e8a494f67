#include "backends/cuda/kernels/attention/products.h"

#include "backends/codegen/element_code.h"

namespace relight::cuda {
namespace {

using namespace emit;

Val own_lane() { return thread_in_block() & (warp_size - 1); }
Val place_in_quad() { return thread_in_block() & (quad_size - 1); }

/// Where the fragment that starts at `column` lies in `Fragments`.
size_t index_of(size_t column) { return column / fragment_columns * fragment_sums; }

std::vector<Val> lanes_of(Val vector) {
  std::vector<Val> lanes;
  for (int i = 0; i < vector.lanes(); ++i) lanes.push_back(lane(vector, i));
  return lanes;
}

/// A sum may take its terms in any order. So each thread of a quad takes one whole chunk of every step along the depth,
/// from queries and keys alike, and needs only the widest loads.
class DepthShare {
 public:
  explicit DepthShare(TileLayout keys)
      : chunk_(chunk_bytes / size_of(keys.dtype)), steps_(keys.row_bytes / step_bytes) {}

  int64_t steps() const { return steps_; }
  Val key_chunk(const Tile& keys, Val key, int64_t step) const {
    return load({Element::I32, 4}, keys.pointer(key, first_column(step)));
  }

  /// What `unpack` makes of each chunk of the query, in order. Wider elements take several chunks a step.
  template <class Unpack>
  std::vector<Val> read_query(const RowLayout& layout, Val query, const Unpack& unpack) const {
    std::vector<Val> all;
    for (int64_t step = 0; step < steps_; ++step) {
      for (int64_t column = 0; column < chunk_; column += chunk_bytes / size_of(layout.dtype)) {
        const std::vector<Val> some =
            unpack(layout.read_chunk(query, first_column(step) + column, constant(Element::Bit, 1)));
        all.insert(all.end(), some.begin(), some.end());
      }
    }
    return all;
  }

 private:
  Val first_column(int64_t step) const { return (place_in_quad() + (step * quad_size)) * chunk_; }

  int64_t chunk_;  ///< The elements in a chunk of a key.
  int64_t steps_;
};

class TensorCoreProducts final : public WarpProducts {
 public:
  TensorCoreProducts(const Tiling& tiling, const RowLayout& layout, const std::array<Val, 2>& queries)
      : tiling_(tiling), dtype_(layout.dtype), share_(tiling.key_tile) {
    for (const Val query : queries)
      queries_.push_back(share_.read_query(layout, query, [&](Val chunk) { return words_in(chunk); }));
  }

  Fragments scores(const Tile& keys) const override {
    Fragments sums(index_of(tiling_.keys), constant(Element::F32, 0));
    for (int64_t step = 0; step < share_.steps(); ++step) {
      for (int key = 0; key < tiling_.keys; key += fragment_columns) {
        const std::vector<Val> words = words_in(share_.key_chunk(keys, right_place(own_lane(), 0).column + key, step));
        for (const int first : {0, 2}) {  // A chunk feeds two products.
          const auto query_word = [&](int row, int word) { return queries_[row][(4 * step) + first + word]; };
          multiply(left_words(query_word), std::span(words).subspan(first, 2), sums, key);
        }
      }
    }
    return sums;
  }

  Fragments add_weighted(Fragments sums, const Fragments& weights, const Tile& values) const override {
    const int depth = dtype_ == DType::Float ? 8 : 16;
    for (int key = 0; key < tiling_.keys; key += depth) {
      const auto own = std::span(weights).subspan(index_of(key));
      if (dtype_ == DType::Float) {
        add_floats(sums, own, values, key);
      } else {
        add_halves(sums, own, values, key);
      }
    }
    return sums;
  }

 private:
  std::vector<Val> words_in(Val chunk) const {
    if (dtype_ != DType::Float) return lanes_of(chunk);
    std::vector<Val> words = lanes_of(floats_in(chunk, dtype_));
    std::ranges::transform(words, words.begin(), round_to_tf32);
    return words;
  }

  /// `word_at` takes one of the thread's two rows, and one of its two words in that row.
  static std::vector<Val> left_words(const std::function<Val(int, int)>& word_at) {
    std::vector<Val> words;
    for (int i = 0; i < 4; ++i) words.push_back(word_at(left_place(0, i).row / 8, left_place(0, i).column / quad_size));
    return words;
  }

  void multiply(std::span<const Val> left, std::span<const Val> right, Fragments& sums, int column) const {
    multiply_fragments(dtype_, tiling_.is_ampere, left, right,
                       std::span(sums).subspan(index_of(column), fragment_sums));
  }

  /// Two fragments of weights, rounded in pairs, are a left matrix as they stand.
  void add_halves(Fragments& sums, std::span<const Val> weights, const Tile& values, int key) const {
    const std::vector<Val> left = left_words([&](int row, int word) {
      const int first = (word * fragment_sums) + (2 * row);
      return round_pair(dtype_, weights[first], weights[first + 1]);
    });
    const Place<Val> source = transposed_source(own_lane());
    for (int column = 0; column < tiling_.columns; column += 2 * fragment_columns) {
      const std::vector<Val> right = load_transposed(values.pointer(source.row + key, source.column + column));
      multiply(left, std::span(right).first(2), sums, column);
      multiply(left, std::span(right).last(2), sums, column + fragment_columns);
    }
  }

  /// A thread has the weights of two neighbouring keys, where a left matrix would have keys that lie four apart. It
  /// reads the values of its own keys, which only reorders the sum.
  void add_floats(Fragments& sums, std::span<const Val> weights, const Tile& values, int key) const {
    const std::vector<Val> left =
        left_words([&](int row, int word) { return round_to_tf32(weights[(2 * row) + word]); });
    for (int column = 0; column < tiling_.columns; column += fragment_columns) {
      const auto right = [&](int word) {
        const Val own_key = sum_place(own_lane(), word).column + key;
        return round_to_tf32(
            load(Element::F32, values.pointer(own_key, right_place(own_lane(), word).column + column)));
      };
      multiply(left, std::array{right(0), right(1)}, sums, column);
    }
  }

  const Tiling& tiling_;
  DType dtype_;
  DepthShare share_;
  std::vector<std::vector<Val>> queries_;  ///< The words of each of the two.
};

/// The same with multiply-adds of floats. A quad works through the keys whose scores belong to one of its threads, and
/// then through those of the next.
class PlainProducts final : public WarpProducts {
 public:
  PlainProducts(const Tiling& tiling, const RowLayout& layout, const std::array<Val, 2>& queries)
      : tiling_(tiling), share_(tiling.key_tile) {
    for (const Val query : queries)
      queries_.push_back(
          share_.read_query(layout, query, [&](Val chunk) { return lanes_of(floats_in(chunk, layout.dtype)); }));
  }

  Fragments scores(const Tile& keys) const override {
    const FragmentVariables all(tiling_.keys);
    loop(quad_size, [&](Val owner) {
      Fragments scores = all.get();
      for_each_key(owner, [&](Val key, size_t upper, size_t lower) {
        const std::array<Val, 2> products = multiply_key(keys, key);
        for (const size_t i : {upper, lower})
          scores[i] = select(equal(owner, place_in_quad()), products[row_of(i)], scores[i]);
      });
      all.set(scores);
    });
    return all.get();
  }

  Fragments add_weighted(Fragments sums, const Fragments& weights, const Tile& values) const override {
    const FragmentVariables all(tiling_.columns);
    all.set(sums);
    loop(quad_size, [&](Val owner) {
      sums = all.get();
      const Val source = own_lane() - place_in_quad() + owner;
      for_each_key(owner, [&](Val key, size_t upper, size_t lower) {
        add_value(sums, {read_in_warp(weights[upper], source), read_in_warp(weights[lower], source)}, values, key);
      });
      all.set(sums);
    });
    return all.get();
  }

 private:
  /// Runs `body` with each key that belongs to thread number `owner` of a quad, and the positions of its two scores.
  void for_each_key(Val owner, const std::function<void(Val, size_t, size_t)>& body) const {
    for (size_t i = 0; column_of(i) < tiling_.keys; ++i) {
      if (row_of(i) == 0) body(sum_place(owner, 0).column + column_of(i), i, i + 2);
    }
  }

  /// Both queries times one key.
  std::array<Val, 2> multiply_key(const Tile& keys, Val key) const {
    std::array sums{constant(Element::F32, 0), constant(Element::F32, 0)};
    size_t position = 0;
    for (int64_t step = 0; step < share_.steps(); ++step) {
      for (const Val element : lanes_of(floats_in(share_.key_chunk(keys, key, step), tiling_.key_tile.dtype))) {
        for (const size_t row : {0, 1}) sums[row] = multiply_add(queries_[row][position], element, sums[row]);
        ++position;
      }
    }
    return {fold_quad(sums[0], std::plus()), fold_quad(sums[1], std::plus())};
  }

  void add_value(Fragments& sums, const std::array<Val, 2>& weights, const Tile& values, Val key) const {
    for (size_t first = 0; first < sums.size(); first += fragment_sums) {
      const Val column = sum_place(own_lane(), 0).column + column_of(first);
      const Val pair = load_consecutive(tiling_.value_tile.dtype, values.pointer(key, column), 2);
      for (size_t i = first; i < first + fragment_sums; ++i)
        sums[i] = multiply_add(weights[row_of(i)], lane(pair, static_cast<int>(i % 2)), sums[i]);
    }
  }

  const Tiling& tiling_;
  DepthShare share_;
  std::vector<std::vector<Val>> queries_;  ///< The floats of each of the two.
};

}  // namespace

FragmentVariables::FragmentVariables(int columns) {
  for (size_t i = 0; column_of(i) < columns; ++i) variables_.emplace_back(constant(Element::F32, 0));
}

Fragments FragmentVariables::get() const {
  Fragments values;
  for (const Variable& variable : variables_) values.push_back(variable.get());
  return values;
}

void FragmentVariables::set(const Fragments& values) const {
  for (size_t i = 0; i < values.size(); ++i) variables_[i].set(values[i]);
}

Val fold_quad(Val value, const std::function<Val(Val, Val)>& fold) {
  for (const int distance : {1, 2}) value = fold(value, read_in_warp(value, own_lane() ^ distance));
  return value;
}

std::unique_ptr<WarpProducts> WarpProducts::make(const Tiling& tiling, const RowLayout& layout,
                                                 const std::array<Val, 2>& queries) {
  if (tiling.uses_tensor_cores) return std::make_unique<TensorCoreProducts>(tiling, layout, queries);
  return std::make_unique<PlainProducts>(tiling, layout, queries);
}

}  // namespace relight::cuda
