// Benchmarks in plain MPI, so that one source builds for mprt and for every other implementation.
//
//   bench SECONDS CASE:NUMBER...      for example: mprun -n 2 bench 0.1 pingpong:8 stream:65536
//
// Spends about SECONDS on each case, and prints it with its median time in microseconds (or with
// KiB of memory). Data is checked as it arrives. compare.py runs this and tabulates the results.
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
enum { line_size = 64, page_size = 4096 };
enum { max_window = 64, max_window_bytes = 64 << 20, max_batches = 64 };
enum { data_tag, verdict_tag, end_tag, first_free_tag };
static const double too_slow_to_repeat = 0.25;
static const double computing_time = 0.1;

static int rank, ranks, partner;
static double seconds;
static unsigned char *out, *in;
static size_t capacity;
static MPI_Request *receives, *sends;  // One for each of many tags,
static long* arrivals;                 // and what it receives.
static MPI_Comm channel;
static MPI_Datatype column;

static void require(bool condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "bench: rank %d: %s\n", rank, complaint);
  MPI_Abort(WORLD, 1);
  abort();
}

static void* allocate(size_t bytes) {
  const size_t whole_pages = (bytes / page_size + 1) * page_size;
  void* memory = aligned_alloc(page_size, whole_pages);
  require(memory != NULL, "out of memory");
  return memset(memory, 0, whole_pages);
}

static void reserve(size_t bytes) {
  if (bytes <= capacity && out != NULL) return;
  free(out);
  free(in);
  capacity = 2 * capacity > bytes ? 2 * capacity : bytes;
  out = allocate(capacity);
  in = allocate(capacity);
}

// The same on every rank, and different each time, so that stale data is noticed.
static unsigned char next_stamp(void) {
  static unsigned char stamp;
  return ++stamp;
}

static void write_lines(unsigned char* bytes, int size, unsigned char stamp) {
  for (int at = 0; at < size; at += line_size) bytes[at] = stamp;
}

static void read_lines(const unsigned char* bytes, int size, unsigned char stamp) {
  unsigned wrong = 0;
  for (int at = 0; at < size; at += line_size) wrong |= bytes[at] ^ stamp;
  require(wrong == 0, "wrong data arrived");
}

static void signal_from(int sender) {
  if (rank == sender) {
    MPI_Send(NULL, 0, MPI_BYTE, partner, data_tag, WORLD);
  } else {
    MPI_Recv(NULL, 0, MPI_BYTE, partner, data_tag, WORLD, MPI_STATUS_IGNORE);
  }
}

// ---- Timing

typedef void Step(int number);
typedef enum { pair, everyone } Team;

static double time_on_rank_0(Team team, Step* step, int number, long repeats) {
  if (team == pair) signal_from(1);
  if (team == everyone) MPI_Barrier(WORLD);
  const double start = MPI_Wtime();
  for (long i = 0; i < repeats; ++i) step(number);
  double elapsed = MPI_Wtime() - start;
  if (team == everyone) {
    MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, WORLD);
  } else if (rank == 0) {
    MPI_Send(&elapsed, 1, MPI_DOUBLE, 1, verdict_tag, WORLD);
  } else {
    MPI_Recv(&elapsed, 1, MPI_DOUBLE, 0, verdict_tag, WORLD, MPI_STATUS_IGNORE);
  }
  return elapsed;
}

static int ascending(const void* left, const void* right) {
  const double a = *(const double*)left, b = *(const double*)right;
  return (a > b) - (a < b);
}

static double median(double* values, int count) {
  qsort(values, (size_t)count, sizeof *values, ascending);
  return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

// Microseconds for one step: the median over batches, which grow until the clock resolves them.
static double measure(Team team, Step* step, int number) {
  const double warm_up = time_on_rank_0(team, step, number, 1);
  if (warm_up > too_slow_to_repeat && warm_up > seconds) return 1e6 * warm_up;
  double batches[max_batches], spent = 0;
  int count = 0;
  for (long repeats = 1; count < max_batches;) {
    const double elapsed = time_on_rank_0(team, step, number, repeats);
    spent += elapsed;
    if (elapsed < seconds / 32) {
      repeats *= 2;
      count = 0;
      continue;
    }
    batches[count++] = elapsed / (double)repeats;
    if (spent > seconds && (count >= 3 || spent > too_slow_to_repeat)) break;
  }
  return 1e6 * median(batches, count);
}

// ---- Between ranks 0 and 1

static void bounce(int size) {
  for (int sender = 0; sender < 2; ++sender) {
    const unsigned char stamp = next_stamp();
    if (rank == sender) {
      write_lines(out, size, stamp);
      MPI_Send(out, size, MPI_BYTE, partner, data_tag, channel);
    } else {
      MPI_Recv(in, size, MPI_BYTE, partner, data_tag, channel, MPI_STATUS_IGNORE);
      read_lines(in, size, stamp);
    }
  }
}

// One way. The sender writes every cache line and the receiver reads it, as applications do.
static double pingpong(int size) {
  reserve((size_t)size);
  return measure(pair, bounce, size) / 2;
}

static int window_of(int size) {
  const int fitting = size > max_window_bytes ? 1 : max_window_bytes / (size > 0 ? size : 1);
  return fitting < max_window ? fitting : max_window;
}

static void send_window(int size, int touched) {
  MPI_Request pending[max_window];
  const int window = window_of(size);
  const unsigned char stamp = next_stamp();
  for (int i = 0; i < window; ++i) {
    const size_t at = (size_t)i * (size_t)size;
    if (rank == 0) {
      write_lines(out + at, touched, stamp);
      MPI_Isend(out + at, size, MPI_BYTE, 1, data_tag, WORLD, &pending[i]);
    } else {
      MPI_Irecv(in + at, size, MPI_BYTE, 0, data_tag, WORLD, &pending[i]);
    }
  }
  MPI_Waitall(window, pending, MPI_STATUSES_IGNORE);
  for (int i = 0; i < window && rank == 1; ++i) {
    read_lines(in + (size_t)i * (size_t)size, touched, stamp);
  }
  signal_from(1);
}

static void send_stamped_window(int size) { send_window(size, size > 0); }
static void send_touched_window(int size) { send_window(size, size); }

static double measure_windows(Step* step, int size) {
  reserve((size_t)size * (size_t)window_of(size));
  return measure(pair, step, size) / window_of(size);
}

// For each message of a window, which has a buffer of its own.
static double stream(int size) { return measure_windows(send_stamped_window, size); }
static double touched_stream(int size) { return measure_windows(send_touched_window, size); }

static void post_receives(int count) {
  for (int i = 0; i < count; ++i) {
    MPI_Irecv(&arrivals[i], 1, MPI_LONG, partner, first_free_tag + i, WORLD, &receives[i]);
  }
}

static void match_backwards(int count) {
  if (rank == 1) post_receives(count);
  signal_from(1);
  for (long i = count - 1; i >= 0 && rank == 0; --i) {
    MPI_Send(&i, 1, MPI_LONG, 1, first_free_tag + (int)i, WORLD);
  }
  if (rank == 1) MPI_Waitall(count, receives, MPI_STATUSES_IGNORE);
  for (int i = 0; i < count && rank == 1; ++i) require(arrivals[i] == i, "a wrong tag matched");
  signal_from(1);
}

static void reserve_tags(int count) {
  free(receives);
  free(arrivals);
  receives = allocate(2 * (size_t)count * sizeof(MPI_Request));
  sends = receives + count;
  arrivals = allocate((size_t)count * sizeof(long));
}

// For each message, when `count` receives with different tags are matched last first.
static double match(int count) {
  reserve_tags(count);
  return measure(pair, match_backwards, count) / count;
}

static void start_sends(int count) {
  static const long value = 1;
  for (int i = 0; i < count; ++i) {
    MPI_Isend(&value, 1, MPI_LONG, partner, first_free_tag + i, WORLD, &sends[i]);
  }
}

static double pingpong_between(Step* open, Step* close, int count) {
  reserve_tags(count);
  open(count);
  const double result = pingpong(8);
  close(count);
  MPI_Waitall(2 * count, receives, MPI_STATUSES_IGNORE);
  return result;
}

// Ping-pong while `count` receives, or messages, with other tags are waiting.
static double posted(int count) { return pingpong_between(post_receives, start_sends, count); }
static double unexpected(int count) { return pingpong_between(start_sends, post_receives, count); }

// Ping-pong on the last of `count` communicators.
static double communicators(int count) {
  require(ranks == 2 && count > 0, "this case takes two ranks and at least one communicator");
  MPI_Comm* copies = allocate((size_t)count * sizeof(MPI_Comm));
  for (int i = 0; i < count; ++i) MPI_Comm_dup(WORLD, &copies[i]);
  channel = copies[count - 1];
  const double result = pingpong(8);
  channel = WORLD;
  for (int i = 0; i < count; ++i) MPI_Comm_free(&copies[i]);
  free(copies);
  return result;
}

static void exchange_columns(int count) {
  const unsigned char stamp = next_stamp();
  write_lines(out, 16 * count, stamp);
  MPI_Sendrecv(out, 1, column, partner, data_tag, in, 1, column, partner, data_tag, WORLD,
               MPI_STATUS_IGNORE);
  read_lines(in, 16 * count, stamp);
}

// Both ranks send `count` doubles, every other one of an array.
static double strided(int count) {
  reserve(16 * (size_t)count);
  MPI_Type_vector(count, 1, 2, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  const double result = measure(pair, exchange_columns, count);
  MPI_Type_free(&column);
  return result;
}

// The time of a receive whose sender makes no MPI call for 100 ms after its Isend.
static double overlap(int size) {
  reserve((size_t)size);
  bounce(size);
  double times[3];
  for (int i = 0; i < 3; ++i) {
    const unsigned char stamp = next_stamp();
    write_lines(out, size, stamp);
    signal_from(1);
    const double start = MPI_Wtime();
    if (rank == 1) {
      MPI_Request request;
      MPI_Isend(out, size, MPI_BYTE, 0, data_tag, WORLD, &request);
      while (MPI_Wtime() < start + computing_time) continue;
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
      MPI_Recv(in, size, MPI_BYTE, 1, data_tag, WORLD, MPI_STATUS_IGNORE);
      read_lines(in, size, stamp);
    }
    times[i] = MPI_Wtime() - start;
  }
  return 1e6 * median(times, 3);
}

// Any other ranks have each spoken to both of the pair, and now sleep: they are silent peers.
static double among_silent_peers(double (*run)(int), int number) {
  if (rank < 2) {
    for (int i = 2; i < ranks; ++i)
      MPI_Recv(NULL, 0, MPI_BYTE, i, end_tag, WORLD, MPI_STATUS_IGNORE);
    const double result = run(number);
    for (int i = 2; i < ranks && rank == 0; ++i) MPI_Send(NULL, 0, MPI_BYTE, i, end_tag, WORLD);
    return result;
  }
  for (int i = 0; i < 2; ++i) MPI_Send(NULL, 0, MPI_BYTE, i, end_tag, WORLD);
  MPI_Request end;
  MPI_Irecv(NULL, 0, MPI_BYTE, 0, end_tag, WORLD, &end);
  for (int done = 0; !done; MPI_Test(&end, &done, MPI_STATUS_IGNORE)) {
    nanosleep(&(struct timespec){.tv_nsec = 50 * 1000 * 1000}, NULL);
  }
  return 0;
}

// ---- Among all ranks

static void sum_once(int size) {
  const int count = size / (int)sizeof(double);
  ((double*)out)[count - 1] = rank + 1;
  MPI_Allreduce(out, in, count, MPI_DOUBLE, MPI_SUM, WORLD);
  require(2 * ((double*)in)[count - 1] == ranks * (ranks + 1.0), "a wrong sum arrived");
}

static double allreduce(int size) {
  require(size >= (int)sizeof(double), "an allreduce takes at least 8 bytes");
  reserve((size_t)size);
  memset(out, 0, (size_t)size);  // Other cases leave subnormal numbers, which are slow to add.
  return measure(everyone, sum_once, size);
}

static void transpose_once(int size) {
  for (int i = 0; i < ranks; ++i) out[(size_t)i * (size_t)size] = (unsigned char)(rank + 2 * i);
  MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
  for (int i = 0; i < ranks; ++i) {
    read_lines(in + (size_t)i * (size_t)size, size > 0, (unsigned char)(i + 2 * rank));
  }
}

static double alltoall(int size) {
  reserve((size_t)size * (size_t)ranks);
  return measure(everyone, transpose_once, size);
}

static void meet_once(int unused) {
  (void)unused;
  MPI_Barrier(WORLD);
}

static double barrier(int unused) { return measure(everyone, meet_once, unused); }

// The ranks' mean resident KiB, after each has sent 100 messages to both its neighbours.
static double memory(int size) {
  reserve((size_t)size);
  for (int i = 0; i < 200; ++i) {
    const int shift = i < 100 ? 1 : ranks - 1;
    MPI_Sendrecv(out, size, MPI_BYTE, (rank + shift) % ranks, data_tag, in, size, MPI_BYTE,
                 (rank + ranks - shift) % ranks, data_tag, WORLD, MPI_STATUS_IGNORE);
  }
  FILE* status = fopen("/proc/self/status", "r");
  require(status != NULL, "cannot read /proc/self/status");
  double own = 0, total = 0;
  char line[256];
  while (fgets(line, sizeof line, status) != NULL && sscanf(line, "VmRSS: %lf", &own) != 1)
    continue;
  fclose(status);
  MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  return total / ranks;
}

static const struct {
  const char* name;
  double (*run)(int number);
  Team team;
} cases[] = {
    {"pingpong", pingpong, pair},
    {"stream", stream, pair},
    {"touched-stream", touched_stream, pair},
    {"match", match, pair},
    {"posted", posted, pair},
    {"unexpected", unexpected, pair},
    {"communicators", communicators, pair},
    {"strided", strided, pair},
    {"overlap", overlap, pair},
    {"allreduce", allreduce, everyone},
    {"alltoall", alltoall, everyone},
    {"barrier", barrier, everyone},
    {"memory", memory, everyone},
};

static double run_case(const char* text) {
  char name[32];
  int number = -1;
  require(sscanf(text, "%31[^:]:%9d", name, &number) == 2 && number >= 0, "expected CASE:NUMBER");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    if (strcmp(name, cases[i].name) != 0) continue;
    if (cases[i].team == everyone) return cases[i].run(number);
    require(ranks >= 2, "this case takes two ranks");
    return among_silent_peers(cases[i].run, number);
  }
  require(false, "no such case");
  return 0;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  partner = rank ^ 1;
  channel = WORLD;
  if (argc > 1) seconds = strtod(argv[1], NULL);
  require(seconds > 0, "usage: bench SECONDS CASE:NUMBER...");
  for (int i = 2; i < argc; ++i) {
    const double result = run_case(argv[i]);
    if (rank == 0) printf("%s %.6g\n", argv[i], result);
    fflush(stdout);
  }
  MPI_Barrier(WORLD);
  free(out);
  free(in);
  free(receives);
  free(arrivals);
  return MPI_Finalize();
}
