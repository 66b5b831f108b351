// Where the closures' tensors live on the device: those that change in the state, the others in flash.
#pragma once
#include <map>
#include <optional>
#include <set>

#include "targets/c/lower.hpp"

namespace spool::detail::c {

/// FNV-1a. Saved images hold its results, so it never changes.
uint64_t hashed(std::string_view bytes, uint64_t hash = 0xCBF29CE484222325);

/// An element of a C array.
struct Place {
  bool operator==(const Place&) const = default;

  std::string array;
  int64_t first = 0;
};

/// The part of a storage that the steps use.
struct Array {
  int64_t count() const { return (end - begin) / size_of(dtype); }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(data) + begin, static_cast<size_t>(end - begin)};
  }

  const std::byte* data;
  DType dtype;
  int64_t begin;
  int64_t end;
  std::string name;
  Shape shape;  ///< Of its largest view, for comments.
  bool is_rate = false;
  const Storage* storage = nullptr;  ///< Null for the random state and for `lr`.
};

class Tensors {
 public:
  /// Lays out the state, from the functions before their passes.
  Tensors(const std::vector<Function>& functions, const std::map<std::string, Tensor>& named);
  bool is_frozen(const Buffer& buffer) const;
  /// Finds the constants, from the functions after their passes.
  void add_constants(const std::vector<Function>& functions);

  /// Of a value that is not empty, in a lasting buffer or the random state.
  Place place_of(const Buffer& buffer, const Value& value) const;
  /// Nothing if the exported code does not hold the tensor.
  std::optional<Place> place_of(const Tensor& tensor) const;

  /// The members of the state, in order. The learning rates are one of them, `lr`.
  const std::vector<Array>& variables() const { return variables_; }
  /// No two are equal.
  const std::vector<Array>& constants() const { return constants_; }
  int64_t rate_count() const { return static_cast<int64_t>(rates_.size()); }
  /// Where each element of `lr` comes from.
  const std::vector<const Storage*>& rates() const { return rate_storages_; }
  /// What told the model in images of version 1: the tensors' sizes, dtypes and values at export, but for the
  /// values of the rates and the random state.
  uint64_t version1_hash() const { return hash_; }

 private:
  /// The random state has no storage. Equal constants of different dtypes may share one.
  using Key = std::pair<const Storage*, DType>;
  struct Found {
    std::vector<Key> order;
    std::map<Key, Array> arrays;
  };
  /// The array that holds a storage's bytes from `begin` on.
  struct Home {
    Place place;
    int64_t begin;
  };

  Found find(const std::vector<Function>& functions) const;
  void note_updates(const Graph& graph, Found& found);
  void hash_and_check(const Found& found);
  std::string unique_name(const std::string& wish);

  const std::map<std::string, Tensor>& named_;
  std::set<const Storage*> variable_storages_;
  std::map<Key, Home> homes_;
  std::set<std::string> names_;
  std::map<std::string, int> suffixes_;
  int unnamed_parameters_ = 0;
  std::vector<Array> variables_;
  std::vector<Array> constants_;
  std::vector<double> rates_;
  std::vector<const Storage*> rate_storages_;
  uint64_t hash_ = 0;
};

}  // namespace spool::detail::c
