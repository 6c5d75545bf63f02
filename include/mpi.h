/* mprt's C interface: MPI 5.0, on the standard ABI. docs/mpi.md says what is supported. */
#ifndef MPRT_MPI_H
#define MPRT_MPI_H

#include <stdint.h>

#define MPI_VERSION 5
#define MPI_SUBVERSION 0
#define MPI_ABI_VERSION 1
#define MPI_ABI_SUBVERSION 0

#ifdef __cplusplus
extern "C" {
#endif

typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count;
typedef int64_t MPI_Offset;
typedef int MPI_Fint;

typedef struct MPI_ABI_Comm* MPI_Comm;
typedef struct MPI_ABI_Datatype* MPI_Datatype;
typedef struct MPI_ABI_Errhandler* MPI_Errhandler;
typedef struct MPI_ABI_File* MPI_File;
typedef struct MPI_ABI_Group* MPI_Group;
typedef struct MPI_ABI_Info* MPI_Info;
typedef struct MPI_ABI_Message* MPI_Message;
typedef struct MPI_ABI_Op* MPI_Op;
typedef struct MPI_ABI_Request* MPI_Request;
typedef struct MPI_ABI_Session* MPI_Session;
typedef struct MPI_ABI_Win* MPI_Win;

typedef struct {
  int MPI_SOURCE;
  int MPI_TAG;
  int MPI_ERROR;
  int MPI_internal[5];
} MPI_Status;

typedef void MPI_User_function(void* invec, void* inoutvec, int* len, MPI_Datatype* datatype);
typedef void MPI_User_function_c(void* invec, void* inoutvec, MPI_Count* len,
                                 MPI_Datatype* datatype);

typedef int MPI_Grequest_query_function(void* extra_state, MPI_Status* status);
typedef int MPI_Grequest_free_function(void* extra_state);
typedef int MPI_Grequest_cancel_function(void* extra_state, int complete);

#define MPRT_CALLBACKS(Kind, Handle)                                                        \
  typedef int MPI_##Kind##_copy_attr_function(Handle object, int keyval, void* extra_state, \
                                              void* value_in, void* value_out, int* flag);  \
  typedef int MPI_##Kind##_delete_attr_function(Handle object, int keyval, void* value,     \
                                                void* extra_state)
MPRT_CALLBACKS(Comm, MPI_Comm);
MPRT_CALLBACKS(Type, MPI_Datatype);
MPRT_CALLBACKS(Win, MPI_Win);
#undef MPRT_CALLBACKS
typedef MPI_Comm_copy_attr_function MPI_Copy_function;
typedef MPI_Comm_delete_attr_function MPI_Delete_function;

typedef void MPI_Comm_errhandler_function(MPI_Comm* comm, int* error_code, ...);
typedef void MPI_File_errhandler_function(MPI_File* file, int* error_code, ...);
typedef void MPI_Win_errhandler_function(MPI_Win* win, int* error_code, ...);
typedef MPI_Comm_errhandler_function MPI_Comm_errhandler_fn;

typedef int MPI_Datarep_conversion_function(void* userbuf, MPI_Datatype datatype, int count,
                                            void* filebuf, MPI_Offset position, void* extra_state);
typedef int MPI_Datarep_conversion_function_c(void* userbuf, MPI_Datatype datatype, MPI_Count count,
                                              void* filebuf, MPI_Offset position,
                                              void* extra_state);

#include "mprt/mpi/constants.h"

/* Every function has two names: MPI_name, which a profiler may replace, and PMPI_name. */
#define MPRT_RETURNING(type, name, ...)                                \
  __attribute__((visibility("default"))) type MPI_##name(__VA_ARGS__); \
  __attribute__((visibility("default"))) type PMPI_##name(__VA_ARGS__)
#define MPRT_MPI(name, ...) MPRT_RETURNING(int, name, __VA_ARGS__)

#include "mprt/mpi/functions.h"

#define MPRT_UNSUPPORTED MPRT_MPI
#include "mprt/mpi/unsupported.h"
#undef MPRT_UNSUPPORTED

/* The functions that take counts, first with int and then in their large-count forms. */
#define MPRT_COUNTED MPRT_MPI
#define MPRT_COUNT int
#define MPRT_DISPLACEMENT int
#define MPRT_BYTES MPI_Aint
#include "mprt/mpi/counted.h"

#define MPRT_COUNTED(name, ...) MPRT_MPI(name##_c, __VA_ARGS__)
#define MPRT_COUNT MPI_Count
#define MPRT_DISPLACEMENT MPI_Aint
#define MPRT_BYTES MPI_Count
#include "mprt/mpi/counted.h"

#undef MPRT_MPI
#undef MPRT_RETURNING

#include "mprt/mpi/removed.h"

#ifdef __cplusplus
}
#endif

#endif
