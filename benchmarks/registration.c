// How often a send buffer is registered with the RDMA device, and what that costs.
//
//   MPRT_BTL=verbs,self mprun -n 2 registration [BYTES [MESSAGES]]
//
// It counts by standing in for libibverbs' function, so the figures are not the runtime's own.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum Kind { REUSED, ALLOC_MEM, MAPPED_ANEW, KINDS };
static const char* const names[KINDS] = {"reused", "MPI_Alloc_mem", "mapped anew"};

static long registrations;

void* ibv_reg_mr_iova2(void* domain, void* address, size_t size, uint64_t iova, unsigned access) {
  void* (*real)(void*, void*, size_t, uint64_t, unsigned) = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");
  ++registrations;
  return real(domain, address, size, iova, access);
}

static void* map(void* address, size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address != NULL ? MAP_FIXED : 0);
  void* mapped = mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapped == MAP_FAILED) MPI_Abort(MPI_COMM_WORLD, 1);
  return mapped;
}

static void measure(enum Kind kind, int rank, int size, int messages) {
  char* buffer = NULL;
  if (kind == ALLOC_MEM) {
    MPI_Alloc_mem(size, MPI_INFO_NULL, &buffer);
  } else {
    buffer = map(NULL, (size_t)size);
  }
  const long before = registrations;
  double seconds = 0;
  for (int i = 0; i < messages; ++i) {
    if (kind == MAPPED_ANEW) map(buffer, (size_t)size);
    memset(buffer, rank == 0 ? i : ~i, (size_t)size);
    MPI_Barrier(MPI_COMM_WORLD);
    seconds -= MPI_Wtime();
    if (rank == 0) MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    seconds += MPI_Wtime();
    if (rank == 1 && buffer[size - 1] != (char)i) {
      fprintf(stderr, "registration: stale data arrived in a buffer that is %s\n", names[kind]);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  if (rank == 0) {
    printf("%-14s %13ld %14.1f\n", names[kind], registrations - before, 1e6 * seconds / messages);
  }
  if (kind == ALLOC_MEM) {
    MPI_Free_mem(buffer);
  } else {
    munmap(buffer, (size_t)size);
  }
}

int main(int count, char** words) {
  MPI_Init(&count, &words);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int size = count > 1 ? atoi(words[1]) : 1 << 20;
  const int messages = count > 2 ? atoi(words[2]) : 100;
  if (ranks != 2 || size <= 0 || messages <= 0) {
    if (rank == 0) fprintf(stderr, "Usage: mprun -n 2 registration [BYTES [MESSAGES]]\n");
    MPI_Finalize();
    return 2;
  }
  if (rank == 0) {
    printf("%d messages of %d bytes\n", messages, size);
    printf("%-14s %13s %14s\n", "send buffer", "registrations", "us a message");
  }
  for (enum Kind kind = 0; kind < KINDS; ++kind) measure(kind, rank, size, messages);
  MPI_Finalize();
  return 0;
}
