// Every rank sends to the ranks 1, 2, 4, ... after it and checks every byte that it receives.
// `exchange forever` goes on until it is killed, or for five minutes.
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>
#include <stdio.h>
#include <time.h>

enum { largest = 1 << 20 };
static unsigned char out[largest], in[largest];

static unsigned char byte_from(int rank, int i) { return (unsigned char)(rank * 37 + i + i / 251); }

static void exchange(int rank, int size, int bytes) {
  for (int i = 0; i < bytes; ++i) out[i] = byte_from(rank, i);
  for (int step = 1; step < size; step *= 2) {
    const int from = (rank + size - step) % size;
    MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + step) % size, 0, in, bytes, MPI_BYTE, from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < bytes; ++i) {
      if (in[i] != byte_from(from, i)) MPI_Abort(MPI_COMM_WORLD, 70);
    }
  }
}

int main(int count, char** arguments) {
  int rank = 0;
  int size = 0;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  exchange(rank, size, 8);
  exchange(rank, size, largest);
  printf("%d of %d\n", rank, size);
  fflush(stdout);
  for (int round = 0; count > 1 && round < 30000; ++round) {
    exchange(rank, size, 1000);
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
  }
  return MPI_Finalize();
}
