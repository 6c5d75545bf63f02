/* Part of <mpi.h>: functions that programs often link without calling them. Each fails with
 * MPI_ERR_UNSUPPORTED_OPERATION. */

/* One-sided communication */
MPRT_UNSUPPORTED(Win_create, void* base, MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm,
                 MPI_Win* win);
MPRT_UNSUPPORTED(Win_create_dynamic, MPI_Info info, MPI_Comm comm, MPI_Win* win);
MPRT_UNSUPPORTED(Win_allocate, MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm,
                 void* baseptr, MPI_Win* win);
MPRT_UNSUPPORTED(Win_allocate_shared, MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm,
                 void* baseptr, MPI_Win* win);
MPRT_UNSUPPORTED(Win_shared_query, MPI_Win win, int rank, MPI_Aint* size, int* disp_unit,
                 void* baseptr);
MPRT_UNSUPPORTED(Win_attach, MPI_Win win, void* base, MPI_Aint size);
MPRT_UNSUPPORTED(Win_detach, MPI_Win win, const void* base);
MPRT_UNSUPPORTED(Win_free, MPI_Win* win);
MPRT_UNSUPPORTED(Win_fence, int assertion, MPI_Win win);
MPRT_UNSUPPORTED(Win_post, MPI_Group group, int assertion, MPI_Win win);
MPRT_UNSUPPORTED(Win_start, MPI_Group group, int assertion, MPI_Win win);
MPRT_UNSUPPORTED(Win_complete, MPI_Win win);
MPRT_UNSUPPORTED(Win_wait, MPI_Win win);
MPRT_UNSUPPORTED(Win_lock, int lock_type, int rank, int assertion, MPI_Win win);
MPRT_UNSUPPORTED(Win_lock_all, int assertion, MPI_Win win);
MPRT_UNSUPPORTED(Win_unlock, int rank, MPI_Win win);
MPRT_UNSUPPORTED(Win_unlock_all, MPI_Win win);
MPRT_UNSUPPORTED(Win_flush, int rank, MPI_Win win);
MPRT_UNSUPPORTED(Win_flush_all, MPI_Win win);
MPRT_UNSUPPORTED(Win_flush_local, int rank, MPI_Win win);
MPRT_UNSUPPORTED(Win_flush_local_all, MPI_Win win);
MPRT_UNSUPPORTED(Win_sync, MPI_Win win);
MPRT_UNSUPPORTED(Win_create_keyval, MPI_Win_copy_attr_function* copy_fn,
                 MPI_Win_delete_attr_function* delete_fn, int* keyval, void* extra_state);
MPRT_UNSUPPORTED(Win_free_keyval, int* keyval);
MPRT_UNSUPPORTED(Win_set_attr, MPI_Win win, int keyval, void* value);
MPRT_UNSUPPORTED(Win_get_attr, MPI_Win win, int keyval, void* value, int* flag);
MPRT_UNSUPPORTED(Win_create_errhandler, MPI_Win_errhandler_function* function,
                 MPI_Errhandler* errhandler);
MPRT_UNSUPPORTED(Win_set_errhandler, MPI_Win win, MPI_Errhandler errhandler);
#define MPRT_TARGET \
  int target_rank, MPI_Aint target_disp, int target_count, MPI_Datatype target_datatype
MPRT_UNSUPPORTED(Put, const void* origin, int count, MPI_Datatype datatype, MPRT_TARGET,
                 MPI_Win win);
MPRT_UNSUPPORTED(Get, void* origin, int count, MPI_Datatype datatype, MPRT_TARGET, MPI_Win win);
MPRT_UNSUPPORTED(Accumulate, const void* origin, int count, MPI_Datatype datatype, MPRT_TARGET,
                 MPI_Op op, MPI_Win win);
MPRT_UNSUPPORTED(Get_accumulate, const void* origin, int count, MPI_Datatype datatype, void* result,
                 int result_count, MPI_Datatype result_datatype, MPRT_TARGET, MPI_Op op,
                 MPI_Win win);
#undef MPRT_TARGET
MPRT_UNSUPPORTED(Fetch_and_op, const void* origin, void* result, MPI_Datatype datatype,
                 int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win);
MPRT_UNSUPPORTED(Compare_and_swap, const void* origin, const void* compare, void* result,
                 MPI_Datatype datatype, int target_rank, MPI_Aint target_disp, MPI_Win win);

/* MPI-IO */
MPRT_UNSUPPORTED(File_open, MPI_Comm comm, const char* filename, int amode, MPI_Info info,
                 MPI_File* fh);
MPRT_UNSUPPORTED(File_close, MPI_File* fh);
MPRT_UNSUPPORTED(File_delete, const char* filename, MPI_Info info);
MPRT_UNSUPPORTED(File_set_size, MPI_File fh, MPI_Offset size);
MPRT_UNSUPPORTED(File_get_size, MPI_File fh, MPI_Offset* size);
MPRT_UNSUPPORTED(File_set_view, MPI_File fh, MPI_Offset disp, MPI_Datatype etype,
                 MPI_Datatype filetype, const char* datarep, MPI_Info info);
MPRT_UNSUPPORTED(File_seek, MPI_File fh, MPI_Offset offset, int whence);
MPRT_UNSUPPORTED(File_sync, MPI_File fh);
MPRT_UNSUPPORTED(File_set_errhandler, MPI_File fh, MPI_Errhandler errhandler);
MPRT_UNSUPPORTED(File_read, MPI_File fh, void* buf, int count, MPI_Datatype datatype,
                 MPI_Status* status);
MPRT_UNSUPPORTED(File_read_all, MPI_File fh, void* buf, int count, MPI_Datatype datatype,
                 MPI_Status* status);
MPRT_UNSUPPORTED(File_read_at, MPI_File fh, MPI_Offset offset, void* buf, int count,
                 MPI_Datatype datatype, MPI_Status* status);
MPRT_UNSUPPORTED(File_read_at_all, MPI_File fh, MPI_Offset offset, void* buf, int count,
                 MPI_Datatype datatype, MPI_Status* status);
MPRT_UNSUPPORTED(File_write, MPI_File fh, const void* buf, int count, MPI_Datatype datatype,
                 MPI_Status* status);
MPRT_UNSUPPORTED(File_write_all, MPI_File fh, const void* buf, int count, MPI_Datatype datatype,
                 MPI_Status* status);
MPRT_UNSUPPORTED(File_write_at, MPI_File fh, MPI_Offset offset, const void* buf, int count,
                 MPI_Datatype datatype, MPI_Status* status);
MPRT_UNSUPPORTED(File_write_at_all, MPI_File fh, MPI_Offset offset, const void* buf, int count,
                 MPI_Datatype datatype, MPI_Status* status);

/* Starting processes */
MPRT_UNSUPPORTED(Comm_spawn, const char* command, char* argv[], int maxprocs, MPI_Info info,
                 int root, MPI_Comm comm, MPI_Comm* intercomm, int errcodes[]);
MPRT_UNSUPPORTED(Comm_disconnect, MPI_Comm* connected);
