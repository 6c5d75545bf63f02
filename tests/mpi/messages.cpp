// Point-to-point: every mode, and every way of completing a request.
#include <algorithm>
#include <array>
#include <thread>

#include "scenario.hpp"

SCENARIO(every_send_mode_delivers) {
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  for (const int count : {0, 1, 1000, many}) {
    const Ints out = pattern(count, rank);
    const auto round = [&](auto send) {
      Ints in(out.size() + 1, -1), expected = pattern(count, left());
      expected.push_back(-1);
      std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
      std::array<MPI_Status, 2> statuses{};
      MPI_Irecv_c(in.data(), count + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &requests[0]);
      MPI_Barrier(world);
      send(&requests[1]);
      MPI_Waitall(2, requests.data(), statuses.data());
      EXPECT(in == expected && count_in(statuses[0]) == count);
      EXPECT(statuses[0].MPI_SOURCE == left() && statuses[0].MPI_TAG == 5);
      EXPECT(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    };
    for (const auto send : {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend}) {
      round([&](MPI_Request*) { send(out.data(), count, MPI_INT, right(), 5, world); });
    }
    for (const auto send : {MPI_Isend_c, MPI_Issend_c, MPI_Ibsend_c, MPI_Irsend_c}) {
      round([&](MPI_Request* request) {
        send(out.data(), count, MPI_INT, right(), 5, world, request);
      });
    }
  }
  void* address = nullptr;
  int bytes = 0;
  MPI_Buffer_detach(&address, &bytes);
  EXPECT(address == MPI_BUFFER_AUTOMATIC);
}

SCENARIO(a_synchronous_send_waits_for_its_receive) {
  int value = 0, done = 1;
  MPI_Request request;
  MPI_Issend(&rank, 1, MPI_INT, right(), 0, world, &request);
  MPI_Probe(left(), 0, world, MPI_STATUS_IGNORE);
  MPI_Barrier(world);
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  EXPECT(done == 0);
  MPI_Barrier(world);
  MPI_Recv(&value, 1, MPI_INT, left(), 0, world, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(value == left());
}

SCENARIO(a_buffered_send_copies_and_is_bounded) {
  const ErrorsReturn returning;
  Ints out = pattern(many, rank), in(many);
  std::vector<char> room(sizeof(int) * many + MPI_BSEND_OVERHEAD);
  EXPECT(MPI_Bsend(out.data(), 1, MPI_INT, right(), 0, world) == MPI_ERR_BUFFER);
  MPI_Comm_attach_buffer_c(world, room.data(), std::ssize(room));
  for (int round = 0; round < 2; ++round) {
    out = pattern(many, rank);
    EXPECT(MPI_Bsend(out.data(), many, MPI_INT, right(), 0, world) == MPI_SUCCESS);
    EXPECT(MPI_Bsend(out.data(), many, MPI_INT, right(), 0, world) == MPI_ERR_BUFFER);
    std::ranges::fill(out, 0);
    MPI_Barrier(world);
    MPI_Recv(in.data(), many, MPI_INT, left(), 0, world, MPI_STATUS_IGNORE);
    EXPECT(in == pattern(many, left()));
    MPI_Comm_flush_buffer(world);
  }
  char* address = nullptr;
  MPI_Count bytes = 0;
  MPI_Comm_detach_buffer_c(world, &address, &bytes);
  EXPECT(address == room.data() && bytes == std::ssize(room));
}

SCENARIO(persistent_requests_outlive_their_type_and_communicator) {
  MPI_Comm comm;
  MPI_Datatype column;
  MPI_Comm_dup(world, &comm);
  MPI_Type_vector(many / 3, 1, 3, MPI_INT, &column);
  MPI_Type_commit(&column);
  Ints out(many), in(many / 3);
  std::array<MPI_Request, 2> requests{};
  MPI_Send_init(out.data(), 1, column, right(), 0, comm, &requests[0]);
  MPI_Recv_init(in.data(), many / 3, MPI_INT, left(), 0, comm, &requests[1]);
  MPI_Type_free(&column);
  MPI_Comm_free(&comm);
  for (int round = 0; round < 3; ++round) {
    std::ranges::copy(pattern(many, rank + round), out.begin());
    MPI_Startall(2, requests.data());
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    const Ints sent = pattern(many, left() + round);
    for (std::size_t i = 0; i < in.size(); ++i) EXPECT(in[i] == sent[3 * i]);
  }
  int index = 0;
  MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
  EXPECT(index == MPI_UNDEFINED);
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

SCENARIO(a_matched_probe_takes_its_message_out_of_matching) {
  const Ints out = pattern(many, rank);
  std::array<MPI_Request, 2> sends{};
  MPI_Isend(out.data(), many, MPI_INT, right(), 1, world, &sends[0]);
  MPI_Isend(&rank, 1, MPI_INT, right(), 1, world, &sends[1]);
  MPI_Message message;
  MPI_Status status;
  MPI_Mprobe(MPI_ANY_SOURCE, 1, world, &message, &status);
  EXPECT(count_in(status) == many);
  Ints in(many);
  MPI_Recv(in.data(), many, MPI_INT, left(), 1, world, &status);
  EXPECT(count_in(status) == 1 && in[0] == left());
  MPI_Mrecv(in.data(), many, MPI_INT, &message, &status);
  EXPECT(in == pattern(many, left()) && message == MPI_MESSAGE_NULL);
  MPI_Waitall(2, sends.data(), MPI_STATUSES_IGNORE);
}

SCENARIO(requests_complete_in_the_order_of_arrival) {
  std::array<int, 4> in{}, indices{};
  std::array<MPI_Request, 4> requests{};
  std::array<MPI_Status, 4> statuses{};
  for (std::size_t tag = 0; tag < 4; ++tag) {
    MPI_Irecv(&in[tag], 1, MPI_INT, 0, static_cast<int>(tag), MPI_COMM_SELF, &requests[tag]);
  }
  const auto arrive = [&](int tag) {
    MPI_Send(&tag, 1, MPI_INT, 0, tag, MPI_COMM_SELF);
    for (int done = 0; done == 0;) {
      MPI_Request_get_status(requests[static_cast<std::size_t>(tag)], &done, MPI_STATUS_IGNORE);
    }
  };
  int index = 0, flag = 1, count = 0;
  MPI_Testany(4, requests.data(), &index, &flag, MPI_STATUS_IGNORE);
  EXPECT(flag == 0 && index == MPI_UNDEFINED);
  arrive(2);
  MPI_Testall(4, requests.data(), &flag, MPI_STATUSES_IGNORE);
  EXPECT(flag == 0);
  MPI_Request_get_status(requests[2], &flag, statuses.data());
  EXPECT(flag == 1 && statuses[0].MPI_TAG == 2);
  MPI_Waitany(4, requests.data(), &index, MPI_STATUS_IGNORE);
  EXPECT(index == 2 && in[2] == 2 && requests[2] == MPI_REQUEST_NULL);
  arrive(3);
  arrive(1);
  MPI_Waitsome(4, requests.data(), &count, indices.data(), statuses.data());
  EXPECT(count == 2 && indices[0] == 1 && indices[1] == 3 && statuses[1].MPI_TAG == 3);
  MPI_Cancel(requests.data());
  MPI_Wait(requests.data(), statuses.data());
  MPI_Test_cancelled(statuses.data(), &flag);
  EXPECT(flag == 1);
  MPI_Issend(&count, 1, MPI_INT, 0, 77, MPI_COMM_WORLD, requests.data());
  MPI_Cancel(requests.data());
  MPI_Wait(requests.data(), statuses.data());
  MPI_Test_cancelled(statuses.data(), &flag);
  EXPECT(flag == 1);
  MPI_Testsome(4, requests.data(), &count, indices.data(), MPI_STATUSES_IGNORE);
  EXPECT(count == MPI_UNDEFINED);
}

SCENARIO(exchanges_replace_and_skip_null_ranks) {
  Ints values = pattern(many, rank);
  MPI_Status status;
  MPI_Request request;
  MPI_Sendrecv_replace(values.data(), many, MPI_INT, right(), 0, left(), 0, world, &status);
  EXPECT(values == pattern(many, left()) && status.MPI_SOURCE == left());
  MPI_Isendrecv_replace(values.data(), many, MPI_INT, left(), 0, right(), 0, world, &request);
  MPI_Wait(&request, &status);
  EXPECT(values == pattern(many, rank) && status.MPI_SOURCE == right());
  MPI_Sendrecv(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, values.data(), 1, MPI_INT, MPI_PROC_NULL, 0,
               world, &status);
  EXPECT(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG &&
         count_in(status) == 0);
}

SCENARIO(a_freed_send_still_arrives) {
  const Ints out = pattern(many, rank);
  Ints in(many);
  MPI_Request request;
  MPI_Isend(out.data(), many, MPI_INT, right(), 0, world, &request);
  MPI_Request_free(&request);
  MPI_Recv(in.data(), many, MPI_INT, left(), 0, world, MPI_STATUS_IGNORE);
  EXPECT(in == pattern(many, left()));
  MPI_Barrier(world);
}

SCENARIO(threads_send_and_receive_at_once) {
  std::array<MPI_Comm, 4> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(world, &comm);
  std::vector<std::jthread> threads;
  threads.reserve(comms.size());
  for (int tag = 0; MPI_Comm & own : comms) {
    threads.emplace_back([&own, tag = tag++] {
      for (int round = 0; round < 40; ++round) {
        const int count = round % 20 == 0 ? many : round;
        const Ints out = pattern(count, rank + tag);
        Ints in(out.size());
        MPI_Datatype type;
        MPI_Request request;
        MPI_Message message;
        MPI_Type_contiguous(count, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Issend(out.data(), 1, type, right(), tag, world, &request);
        MPI_Type_free(&type);
        MPI_Mprobe(MPI_ANY_SOURCE, tag, world, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in.data(), count, MPI_INT, &message, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT(in == pattern(count, left() + tag));
        MPI_Allreduce(MPI_IN_PLACE, &(in = {tag})[0], 1, MPI_INT, MPI_SUM, own);
        EXPECT(in[0] == tag * size);
      }
      MPI_Comm_free(&own);
    });
  }
}

SCENARIO(threads_complete_a_generalized_request) {
  const auto query = [](void*, MPI_Status* status) {
    return MPI_Status_set_elements(status, MPI_INT, 12);
  };
  const auto free = [](void* freed) { return ++*static_cast<int*>(freed) - 1; };
  int freed = 0;
  MPI_Request request;
  MPI_Status status;
  MPI_Grequest_start(query, free, nullptr, &freed, &request);
  const std::jthread other([request] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));  // The waiter is asleep, as a rule.
    MPI_Grequest_complete(request);
  });
  MPI_Wait(&request, &status);
  EXPECT(count_in(status) == 12 && freed == 1 && request == MPI_REQUEST_NULL);
}
