// Finding objects by their handles, and the slow halves of the argument checks.
#include "mpi/state.hpp"

#include <mprt/error.hpp>

#include "mpi/arguments.hpp"
#include "mpi/interop.hpp"
#include "mpi/request.hpp"

namespace mprt::mpi {

State* state = nullptr;

State::State(runtime::Engine& joined, int level)
    : engine(joined),
      world{joined.world(), MPI_COMM_WORLD},
      self{joined.self(), MPI_COMM_SELF},
      thread_level(level) {
  add_predefined_types(*this);
  predefined_attributes = {
      {MPI_TAG_UB, INT_MAX},
      {MPI_IO, MPI_ANY_SOURCE},
      {MPI_HOST, MPI_PROC_NULL},
      {MPI_WTIME_IS_GLOBAL, 0},
      {MPI_APPNUM, joined.job().program_number()},
      {MPI_LASTUSEDCODE, MPI_ERR_LASTCODE},
      {MPI_UNIVERSE_SIZE, joined.job().size()},
  };
}

State::~State() = default;

Comm* find_comm(MPI_Comm handle) {
  if (handle == MPI_COMM_WORLD) return &state->world;
  return handle == MPI_COMM_SELF ? &state->self : state->comms.find(handle);
}

Comm& object_of_other(MPI_Comm handle) {
  Comm* comm = find_comm(handle);
  if (comm == nullptr) refuse_handle(MPI_ERR_COMM, "communicator", handle, MPI_COMM_NULL);
  if (!comm->communicator) refuse(MPI_ERR_COMM, "the communicator's MPI_Comm_idup is not complete");
  return *comm;
}

Type& object_of(MPI_Datatype handle) {
  const std::uintptr_t index = State::predefined_index(handle);
  Type* type = index < State::predefined_range ? state->predefined_types[index].get()
                                               : state->types.find(handle);
  if (type == nullptr) refuse_handle(MPI_ERR_TYPE, "datatype", handle, MPI_DATATYPE_NULL);
  return *type;
}

Group& object_of(MPI_Group handle) {
  static Group empty;
  Group* group = handle == MPI_GROUP_EMPTY ? &empty : state->groups.find(handle);
  if (group == nullptr) refuse_handle(MPI_ERR_GROUP, "group", handle, MPI_GROUP_NULL);
  return *group;
}

Comm& add_comm(Comm comm) {
  MPI_Comm handle = state->comms.add(std::move(comm));
  Comm& added = *state->comms.find(handle);
  added.handle = handle;
  return added;
}

MPI_Comm derive(const Comm& parent, std::shared_ptr<Communicator> communicator,
                std::shared_ptr<const Topology> topology) {
  if (!communicator) return MPI_COMM_NULL;
  return add_comm({std::move(communicator), {}, parent.errhandler, std::move(topology)}).handle;
}

MPI_Group add_group(Group group) {
  return group.empty() ? MPI_GROUP_EMPTY : state->groups.add(std::move(group));
}

const Datatype& committed(MPI_Datatype handle) {
  const Type& type = object_of(handle);
  if (!type.committed) refuse(MPI_ERR_TYPE, "the datatype is not committed; call MPI_Type_commit");
  return *type.datatype;
}

Buffer buffer_of_any(const void* address, MPI_Count count, MPI_Datatype handle) {
  const std::uint64_t items = checked_count(count);
  if (count == 0 && handle == MPI_DATATYPE_NULL) return {};
  const Datatype& type = committed(handle);
  MPI_Count size = 0;
  if (__builtin_mul_overflow(count, type.size(), &size)) {
    refuse(MPI_ERR_COUNT, "{} items of {} bytes are more than 2^63 bytes", count, type.size());
  }
  if (size > 0 && address == MPI_IN_PLACE) refuse(MPI_ERR_BUFFER, "MPI_IN_PLACE is not valid here");
  // MPI_BOTTOM is null too, but goes with absolute addresses, and none is in the first page.
  if (size > 0 && address == nullptr && type.true_bounds().lower < 4096) {
    refuse(MPI_ERR_BUFFER, "the buffer is a null pointer, and the count is {}", count);
  }
  return type.buffer(address, items);
}

Communicator& intra(const Comm& comm) {
  if (comm.communicator->inter()) refuse(MPI_ERR_COMM, "this call takes no intercommunicator");
  return *comm.communicator;
}

Communicator& inter(const Comm& comm) {
  if (!comm.communicator->inter()) refuse(MPI_ERR_COMM, "this call needs an intercommunicator");
  return *comm.communicator;
}

int copy_text(std::string_view text, char* into, std::size_t room) {
  if (room == 0) return 0;
  const std::size_t length = text.copy(&*Out(into), room - 1);
  into[length] = '\0';
  return static_cast<int>(length);
}

void refuse_handle(int code, const char* kind, const void* handle, const void* null) {
  if (handle == null) refuse(code, "the {} is the null handle", kind);
  refuse(code, "{} is not a valid {}: it was freed, or never made", handle, kind);
}

void refuse_null() { refuse(MPI_ERR_ARG, "an argument is a null pointer, and must not be"); }

void refuse_rank(const char* role, int rank, std::size_t size, int code) {
  refuse(code, "the {} is {}, but the ranks are 0 to {}", role, rank, static_cast<int>(size) - 1);
}

std::shared_ptr<Communicator> communicator_of(MPI_Comm handle) {
  try {
    const Call call(active_state().engine, "from MPI_Comm");
    return object_of(handle).communicator;
  } catch (const Failure& failure) {
    throw Error(ErrorCode::invalid_argument, failure.what());
  }
}

MPI_Comm handle_for(std::shared_ptr<Communicator> communicator) {
  if (state == nullptr) throw Error(ErrorCode::invalid_argument, "an MPI_Comm needs MPI_Init");
  const Call call(state->engine, "to MPI_Comm");
  return derive(state->world, std::move(communicator));
}

}  // namespace mprt::mpi
