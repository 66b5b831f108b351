// An op's settings: a plain struct whose type is known, so that it can be printed and compared.
#pragma once
#include <spool/core/dtype.hpp>
#include <spool/core/shape.hpp>

#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <span>

namespace spool::detail {

/// The settings of every elementwise op, handed to its BlockFn.
struct Parameters {
  double values[4] = {};
};

struct AnyField {
  template <class T>
  operator T() const;
};

/// Calls `visit` with the members of a struct, which has as many as its braces take.
template <class T, class Visit, class... Counted>
constexpr auto with_fields(const T& settings, const Visit& visit, Counted... counted) {
#define SPOOL_FIELDS(count, ...)                 \
  if constexpr (sizeof...(Counted) == (count)) { \
    const auto& [__VA_ARGS__] = settings;        \
    return visit(__VA_ARGS__);                   \
  }
  if constexpr (requires { T{counted..., AnyField()}; }) {
    return with_fields(settings, visit, counted..., AnyField());
  } else {
    SPOOL_FIELDS(1, a)
    SPOOL_FIELDS(2, a, b)
    SPOOL_FIELDS(3, a, b, c)
    SPOOL_FIELDS(4, a, b, c, d)
    SPOOL_FIELDS(5, a, b, c, d, e)
    SPOOL_FIELDS(6, a, b, c, d, e, f)
    SPOOL_FIELDS(7, a, b, c, d, e, f, g)
    SPOOL_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  }
#undef SPOOL_FIELDS
}

void print_setting(std::string& text, int64_t value);
void print_setting(std::string& text, double value);
void print_setting(std::string& text, const char* value);
void print_setting(std::string& text, const Shape& value);
void print_setting(std::string& text, const Parameters& value);
template <class T>
void print_setting(std::string& text, const T& value) {
  if constexpr (std::is_aggregate_v<T>) {
    with_fields(value, [&](const auto&... fields) {
      // NOLINTNEXTLINE(bugprone-sizeof-expression): a field may be a pointer
      static_assert((sizeof(fields) + ...) == sizeof(T), "settings are compared by their bytes: no padding");
      const char* before = "{";
      ((text += before, print_setting(text, fields), before = ", "), ...);
    });
    text += "}";
  } else if constexpr (std::is_class_v<T>) {
    // A class with a constructor, such as Size2d, holds only sizes.
    const auto sizes = std::bit_cast<std::array<int64_t, sizeof(T) / sizeof(int64_t)>>(value);
    print_setting(text, Shape(std::vector(sizes.begin(), sizes.end())));
  } else if constexpr (std::is_pointer_v<T>) {
    text += "...";
  } else {
    print_setting(text, static_cast<int64_t>(value));
  }
}

class Attrs {
 public:
  Attrs() {}  // NOLINT: only the bytes of the settings are ever read
  template <class T>
  requires std::is_trivially_copyable_v<T> Attrs(const T& settings) : type_(&type_of<T>) {
    static_assert(type_of<T>.size <= sizeof(bytes_));
    new (bytes_) T(settings);
  }

  template <class T>
  bool is() const {
    return type_ == &type_of<T>;
  }
  /// Refuses settings of another type.
  template <class T>
  const T& as() const {
    if (!is<T>()) refuse_type();
    return *std::launder(reinterpret_cast<const T*>(bytes_));
  }
  std::span<const std::byte> bytes() const { return {bytes_, type_ != nullptr ? type_->size : 0}; }
  bool operator==(const Attrs& other) const {
    return type_ == other.type_ && std::memcmp(bytes_, other.bytes_, bytes().size()) == 0;
  }
  /// The fields in order, as in "{1, [3, 3], 1e-05}"; empty if there are no settings.
  std::string text() const;

  /// Keeps alive what the settings point to, for as long as a tape or a plan holds them.
  std::shared_ptr<const void> owner;

 private:
  struct Type {
    size_t size;
    void (*print)(std::string& text, const Attrs& attrs);
  };
  template <class T>
  static void print(std::string& text, const Attrs& attrs) {
    print_setting(text, attrs.as<T>());
  }
  template <class T>
  static constexpr Type type_of{sizeof(T),
                                print<T>};  // NOLINT(bugprone-sizeof-expression): T may be a pointer
  [[noreturn]] void refuse_type() const;

  const Type* type_ = nullptr;
  alignas(8) std::byte bytes_[160];
};

}  // namespace spool::detail
