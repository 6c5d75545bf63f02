// Each rank sends itself small messages, and prints the nanoseconds that all of them took. With no
// other rank to wait for, whatever tracing adds shows in full. trace_cost.py runs this.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char** words) {
  MPI_Init(&count, &words);
  const long rounds = count > 1 ? strtol(words[1], NULL, 10) : 0;
  const double start = MPI_Wtime();
  for (long out = 0; out < rounds; ++out) {
    long in = -1;
    MPI_Sendrecv(&out, 1, MPI_LONG, 0, 0, &in, 1, MPI_LONG, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    if (in != out) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  printf("%.0f\n", (MPI_Wtime() - start) * 1e9);
  return MPI_Finalize();
}
