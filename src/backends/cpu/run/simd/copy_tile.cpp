#include "backends/cpu/run/simd/halves.h"
#include "backends/cpu/run/tile.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

// Copies move bits, whatever type they stand for.
template <typename T>
struct [[gnu::may_alias, gnu::packed]] Bits {
  T value;
};

Tile transposed(const Tile& tile) {
  return {tile.data, tile.dtype, tile.column_stride, tile.row_stride};
}

template <typename T>
T* row_of(const Tile& tile, int64_t row) {
  return static_cast<T*>(tile.data) + row * tile.row_stride;
}

template <typename T>
HWY_NOINLINE void copy_each(Tile from, Tile to, int64_t rows, int64_t columns) {
  if (columns < 8 && rows > columns) {
    return copy_each<T>(transposed(from), transposed(to), columns, rows);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const auto* source = row_of<Bits<T>>(from, row);
    auto* target = row_of<Bits<T>>(to, row);
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns; ++column) {
      target[column * to.column_stride] = source[column * from.column_stride];
    }
  }
}

// Rows are at least a vector long, so the last vector can overlap the one before.
template <typename T>
void copy_or_fill_rows(Tile from, Tile to, int64_t rows, int64_t columns) {
  constexpr int64_t kLongRowBytes = 1024;
  const hn::ScalableTag<T> tag;
  const int64_t lanes = hn::Lanes(tag);
  const int64_t last = columns - lanes;
  for (int64_t row = 0; row < rows; ++row) {
    const T* source = row_of<T>(from, row);
    T* target = row_of<T>(to, row);
    if (from.column_stride == 0) {
      const auto value = hn::Set(tag, reinterpret_cast<const Bits<T>*>(source)->value);
      for (int64_t column = 0; column < last; column += lanes)
        hn::StoreU(value, tag, target + column);
      hn::StoreU(value, tag, target + last);
    } else if (columns * sizeof(T) >= kLongRowBytes) {
      std::memmove(target, source, columns * sizeof(T));
    } else {
      for (int64_t column = 0; column < last; column += lanes) {
        hn::StoreU(hn::LoadU(tag, source + column), tag, target + column);
      }
      hn::StoreU(hn::LoadU(tag, source + last), tag, target + last);
    }
  }
}

using BlockTag = hn::CappedTag<uint32_t, 8>;
constexpr int kBlockRows = 4;
constexpr int kBlockColumns = static_cast<int>(hn::MaxLanes(BlockTag()));

// Elements of either width are transposed as 32-bit lanes.
template <typename Tag, typename T>
HWY_INLINE hn::Vec<Tag> load_words(Tag tag, const T* from) {
  if constexpr (sizeof(T) == sizeof(uint32_t)) {
    return hn::LoadU(tag, from);
  } else {
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<T, Tag>(), from));
  }
}

template <typename T>
HWY_INLINE void store_words(hn::Vec<BlockTag> words, T* to) {
  if constexpr (sizeof(T) == sizeof(uint32_t)) {
    hn::StoreU(words, BlockTag(), to);
  } else {
    const hn::Rebind<T, BlockTag> narrow;
    hn::StoreU(hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<BlockTag>(), words)), narrow,
               to);
  }
}

// Four elements of a column, and in a wider vector those of the column four further on.
template <typename Tag, typename T>
HWY_INLINE hn::Vec<Tag> load_columns(Tag tag, const T* from, int64_t pitch) {
  if constexpr (kBlockColumns == kBlockRows) {
    return load_words(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_words(half, from + 4 * pitch), load_words(half, from));
  }
}

template <typename T>
HWY_INLINE void transpose_block(const T* from, int64_t from_pitch, T* to, int64_t to_pitch) {
  const BlockTag tag;
  const auto a = load_columns(tag, from, from_pitch);
  const auto b = load_columns(tag, from + from_pitch, from_pitch);
  const auto c = load_columns(tag, from + 2 * from_pitch, from_pitch);
  const auto d = load_columns(tag, from + 3 * from_pitch, from_pitch);
  const auto ac_low = hn::InterleaveLower(tag, a, c);
  const auto ac_high = hn::InterleaveUpper(tag, a, c);
  const auto bd_low = hn::InterleaveLower(tag, b, d);
  const auto bd_high = hn::InterleaveUpper(tag, b, d);
  store_words(hn::InterleaveLower(tag, ac_low, bd_low), to);
  store_words(hn::InterleaveUpper(tag, ac_low, bd_low), to + to_pitch);
  store_words(hn::InterleaveLower(tag, ac_high, bd_high), to + 2 * to_pitch);
  store_words(hn::InterleaveUpper(tag, ac_high, bd_high), to + 3 * to_pitch);
}

// `from` has contiguous columns and `to` contiguous rows. Blocks at the edges overlap the others.
template <typename T>
void transpose(Tile from, Tile to, int64_t rows, int64_t columns) {
  constexpr int64_t kBand = 16;  // a cache line of each column
  for (int64_t band = 0; band < rows; band += kBand) {
    for (int64_t next = 0; next < columns; next += kBlockColumns) {
      const int64_t column = HWY_MIN(next, columns - kBlockColumns);
      const T* source = static_cast<T*>(from.data) + column * from.column_stride;
      for (int64_t top = band; top < HWY_MIN(band + kBand, rows); top += kBlockRows) {
        const int64_t row = HWY_MIN(top, rows - kBlockRows);
        transpose_block(source + row, from.column_stride, row_of<T>(to, row) + column,
                        to.row_stride);
      }
    }
  }
}

template <typename T>
void copy_same(const Tile& from, const Tile& to, int64_t rows, int64_t columns) {
  if (to.column_stride == 1) {
    if ((from.column_stride == 0 || from.column_stride == 1) &&
        columns * sizeof(T) >= sizeof(Floats)) {
      return copy_or_fill_rows<T>(from, to, rows, columns);
    }
    if constexpr (sizeof(T) == 2 || sizeof(T) == 4) {
      if (from.row_stride == 1 && rows >= kBlockRows && columns >= kBlockColumns) {
        return transpose<T>(from, to, rows, columns);
      }
    }
  }
  copy_each<T>(from, to, rows, columns);
}

template <typename From, typename To>
void convert_rows(Tile from, Tile to, int64_t rows, int64_t columns) {
  if (from.row_stride == columns && to.row_stride == columns) {
    columns *= rows;
    rows = 1;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const auto* source = row_of<typename From::Element>(from, row);
    auto* target = row_of<typename To::Element>(to, row);
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) {
      To::write(From::read(source + column), target + column);
    }
    if (const int64_t rest = columns - column; rest > 0) {
      write_first<To>(read_first<From>(source + column, rest), target + column, rest);
    }
  }
}

// Both have contiguous rows.
void convert(const Tile& from, const Tile& to, int64_t rows, int64_t columns) {
  if (from.dtype == DType::kFloat16) {
    convert_rows<Float16Format, Float32Format>(from, to, rows, columns);
  } else if (from.dtype == DType::kBFloat16) {
    convert_rows<BFloat16Format, Float32Format>(from, to, rows, columns);
  } else if (to.dtype == DType::kFloat16) {
    convert_rows<Float32Format, Float16Format>(from, to, rows, columns);
  } else {
    convert_rows<Float32Format, BFloat16Format>(from, to, rows, columns);
  }
}

// Converts packed blocks, which plain copies gather and scatter.
void convert_strided(const Tile& from, const Tile& to, int64_t rows, int64_t columns) {
  constexpr int64_t kElements = 1024;
  float before[kElements];
  float after[kElements];
  const int64_t width = HWY_MIN(columns, kElements / HWY_MIN(rows, 16));
  const int64_t height = kElements / width;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t block_rows = HWY_MIN(height, rows - row);
      const int64_t block_columns = HWY_MIN(width, columns - column);
      const Tile source{before, from.dtype, block_columns, 1};
      const Tile target{after, to.dtype, block_columns, 1};
      copy_tile(from.at(row, column), source, block_rows, block_columns);
      convert(source, target, block_rows, block_columns);
      copy_tile(target, to.at(row, column), block_rows, block_columns);
    }
  }
}

}  // namespace

void copy_tile(const Tile& from, const Tile& to, int64_t rows, int64_t columns) {
  if (rows <= 0 || columns <= 0) return;
  if (rows > 1 && (columns == 1 || (to.column_stride != 1 && to.row_stride == 1))) {
    return copy_tile(transposed(from), transposed(to), columns, rows);
  }
  if (from.dtype != to.dtype) {
    const bool has_rows = from.column_stride == 1 && to.column_stride == 1 && columns >= kLanes;
    return has_rows ? convert(from, to, rows, columns) : convert_strided(from, to, rows, columns);
  }
  switch (size_of(to.dtype)) {
    case 1: return copy_same<uint8_t>(from, to, rows, columns);
    case 2: return copy_same<uint16_t>(from, to, rows, columns);
    case 4: return copy_same<uint32_t>(from, to, rows, columns);
    default: return copy_same<uint64_t>(from, to, rows, columns);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
