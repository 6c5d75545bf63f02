#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank = -1, sum = 0, length = 0;
  char library[MPI_MAX_LIBRARY_VERSION_STRING];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Get_library_version(library, &length);
  if (rank == 0) printf("%.4s: the ranks add up to %d\n", library, sum);
  return MPI_Finalize();
}
