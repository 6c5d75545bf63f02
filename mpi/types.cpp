// The life of a datatype's handle, what can be asked of a type, and packing.
#include <algorithm>

#include "datatype/external32.hpp"
#include "mpi/attributes.hpp"
#include "mpi/binding.hpp"
#include "mpi/recipe.hpp"

namespace mprt::mpi {
namespace {

/// A type is compiled as it is constructed, so that nothing about it ever changes.
void commit(Call& /*call*/, Out<MPI_Datatype> handle) { object_of(*handle).committed = true; }

void free_type(Call& call, Out<MPI_Datatype> handle) {
  Type& type = object_of(*handle);
  if (is_predefined(type.recipe)) refuse(MPI_ERR_TYPE, "a predefined datatype cannot be freed");
  delete_attributes(call, type);
  state->types.take(std::exchange(*handle, MPI_DATATYPE_NULL));
}

void duplicate(Call& call, In<Type> old, Out<MPI_Datatype> result) {
  auto recipe = std::make_shared<Recipe>(Recipe{MPI_COMBINER_DUP});
  recipe->types.push_back({old->datatype, old->recipe, old->handle});
  Type& copy = object_of(*result = add_type(old->datatype, std::move(recipe)));
  copy.committed = old->committed;
  try {
    copy_attributes(call, *old, copy);
  } catch (...) {
    free_type(call, result);
    throw;
  }
}

void get_size(Call& /*call*/, In<Type> type, OutCount size) { size.set(type->datatype->size()); }

template <bool true_bounds>
void get_extent(Call& /*call*/, In<Type> type, Out<MPI_Count> lower, Out<MPI_Count> extent) {
  const auto bounds = true_bounds ? type->datatype->true_bounds() : type->datatype->bounds();
  *lower = bounds.lower;
  *extent = bounds.extent();
}

const Recipe& recipe_of(const Type& type) {
  static const Recipe named{MPI_COMBINER_NAMED};
  return type.recipe ? *type.recipe : named;
}

void check_small(const Type& type) {
  if (!recipe_of(type).large_counts.empty()) {
    refuse(MPI_ERR_TYPE, "the type was made by a large-count constructor; use this call's _c form");
  }
}

void get_envelope_large(Call& /*call*/, In<Type> type, OutCount integers, OutCount addresses,
                        OutCount large_counts, OutCount types, Out<int> combiner) {
  const Recipe& recipe = recipe_of(*type);
  integers.set(recipe.integers.size());
  addresses.set(recipe.addresses.size());
  large_counts.set(recipe.large_counts.size());
  types.set(recipe.types.size());
  *combiner = recipe.combiner;
}

void get_envelope(Call& call, In<Type> type, int* integers, int* addresses, int* types,
                  int* combiner) {
  check_small(*type);
  int none = 0;
  get_envelope_large(call, type, integers, addresses, &none, types, combiner);
}

template <class Value>
Value* room_for(const auto& values, Value* array, MPI_Count length) {
  if (length < std::ssize(values)) {
    refuse(MPI_ERR_ARG, "an array has room for {} values, and needs {}", length, values.size());
  }
  return array_of(array, std::ssize(values)).data();
}

void get_contents_large(Call& /*call*/, In<Type> type, MPI_Count most_integers,
                        MPI_Count most_addresses, MPI_Count most_counts, MPI_Count most_types,
                        int* integers, MPI_Aint* addresses, MPI_Count* counts,
                        MPI_Datatype* types) {
  if (!type->recipe) refuse(MPI_ERR_TYPE, "{} is predefined, and has no contents", type->name);
  const Recipe& recipe = *type->recipe;
  std::ranges::copy(recipe.integers, room_for(recipe.integers, integers, most_integers));
  std::ranges::copy(recipe.addresses, room_for(recipe.addresses, addresses, most_addresses));
  std::ranges::copy(recipe.large_counts, room_for(recipe.large_counts, counts, most_counts));
  std::ranges::transform(
      recipe.types, room_for(recipe.types, types, most_types), [](const auto& part) {
        return is_predefined(part.recipe) ? part.handle : add_type(part.datatype, part.recipe);
      });
}

void get_contents(Call& call, In<Type> type, int most_integers, int most_addresses, int most_types,
                  int* integers, MPI_Aint* addresses, MPI_Datatype* types) {
  check_small(*type);
  get_contents_large(call, type, most_integers, most_addresses, 0, most_types, integers, addresses,
                     nullptr, types);
}

void get_address(const void* location, Out<MPI_Aint> address) {
  *address = reinterpret_cast<MPI_Aint>(location);
}

/// Gives `use` the next `size` bytes of a packed buffer, and then moves the position past them.
void advance(const void* packed, MPI_Count capacity, OutCount position, std::uint64_t size,
             auto use) {
  const std::uint64_t total = checked_count(capacity, "packed buffer's size", MPI_ERR_ARG);
  const std::uint64_t start = checked_count(position.get(), "position", MPI_ERR_ARG);
  if (start > total || size > total - start) {
    refuse(MPI_ERR_TRUNCATE, "{} bytes from position {} on do not lie in a packed buffer of {}",
           size, start, total);
  }
  if (size == 0) return;
  if (packed == nullptr) refuse(MPI_ERR_BUFFER, "the packed buffer is a null pointer");
  use(MutableBytes(displaced(packed, position.get()), size));
  position.set(start + size);
}

void pack(Call& /*call*/, const void* address, MPI_Count count, MPI_Datatype type, void* packed,
          MPI_Count capacity, OutCount position, In<Comm> /*comm*/) {
  const Buffer data = buffer_of(address, count, type);
  advance(packed, capacity, position, data.size, [&](MutableBytes into) { data.read(0, into); });
}

void unpack(Call& /*call*/, const void* packed, MPI_Count capacity, OutCount position,
            void* address, MPI_Count count, MPI_Datatype type, In<Comm> /*comm*/) {
  const Buffer data = buffer_of(address, count, type);
  advance(packed, capacity, position, data.size, [&](Bytes from) { data.write(0, from); });
}

void set_product(OutCount result, MPI_Count count, std::uint64_t size) {
  MPI_Count bytes = 0;
  if (__builtin_mul_overflow(checked_count(count), size, &bytes)) bytes = MPI_UNDEFINED;
  result.set(bytes);
}

void pack_size(Call& /*call*/, MPI_Count count, In<Type> type, In<Comm> /*comm*/, OutCount size) {
  set_product(size, count, type->datatype->size());
}

void external_size(Call& /*call*/, Out<const char> representation, MPI_Count count, In<Type> type,
                   OutCount size) {
  if (std::string_view(&*representation) != "external32") {
    refuse(MPI_ERR_UNSUPPORTED_DATAREP, "the representation is \"{}\", not \"external32\"",
           &*representation);
  }
  set_product(size, count, type->datatype->external_size());
}

void convert(Call& call, const char* representation, const void* address, MPI_Count count,
             MPI_Datatype type, const void* packed, MPI_Count capacity, OutCount position,
             auto converter) {
  buffer_of(address, count, type);
  MPI_Count size = 0;
  external_size(call, representation, count, type, &size);
  advance(packed, capacity, position, checked_count(size), [&](MutableBytes external) {
    converter(committed(type), displaced(address, 0), checked_count(count), external.data());
  });
}

constexpr auto to_external = [](Call& call, auto... arguments) {
  convert(call, arguments..., pack_external);
};

void from_external(Call& call, const char* representation, const void* packed, MPI_Count capacity,
                   OutCount position, void* address, MPI_Count count, MPI_Datatype type) {
  convert(call, representation, address, count, type, packed, capacity, position, unpack_external);
}

}  // namespace

MPI_Datatype add_type(DatatypePtr datatype, std::shared_ptr<const Recipe> recipe) {
  MPI_Datatype handle =
      state->types.add({.datatype = std::move(datatype), .recipe = std::move(recipe)});
  return object_of(handle).handle = handle;
}

MPRT_BIND(Type_commit, 1, commit)
MPRT_BIND(Type_free, 1, free_type)
MPRT_BIND(Type_dup, 2, duplicate)
MPRT_BIND_COUNTED(Type_size, 2, get_size)
MPRT_BIND(Type_size_x, 2, get_size)
MPRT_BIND_COUNTED(Type_get_extent, 3, get_extent<false>)
MPRT_BIND(Type_get_extent_x, 3, get_extent<false>)
MPRT_BIND_COUNTED(Type_get_true_extent, 3, get_extent<true>)
MPRT_BIND(Type_get_true_extent_x, 3, get_extent<true>)
MPRT_BIND(Type_get_envelope, 5, get_envelope)
MPRT_BIND(Type_get_envelope_c, 6, get_envelope_large)
MPRT_BIND(Type_get_contents, 7, get_contents)
MPRT_BIND(Type_get_contents_c, 9, get_contents_large)
MPRT_BIND_ANYTIME(Get_address, 2, get_address)
MPRT_BIND_COUNTED(Pack, 7, pack)
MPRT_BIND_COUNTED(Unpack, 7, unpack)
MPRT_BIND_COUNTED(Pack_size, 4, pack_size)
MPRT_BIND_COUNTED(Pack_external, 7, to_external)
MPRT_BIND_COUNTED(Unpack_external, 7, from_external)
MPRT_BIND_COUNTED(Pack_external_size, 4, external_size)

MPRT_DEFINE(MPI_Aint, Aint_add, MPI_Aint base, MPI_Aint distance) { return base + distance; }
MPRT_DEFINE(MPI_Aint, Aint_diff, MPI_Aint first, MPI_Aint second) { return first - second; }

}  // namespace mprt::mpi
