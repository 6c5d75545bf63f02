/* Part of <mpi.h>, which includes it twice: the functions that also have a large-count form.
 *
 *                        MPI_Name    MPI_Name_c
 *   MPRT_COUNT           int         MPI_Count
 *   MPRT_DISPLACEMENT    int         MPI_Aint
 *   MPRT_BYTES           MPI_Aint    MPI_Count
 */

/* Point-to-point */
#define MPRT_OUTGOING \
  const void *buf, MPRT_COUNT count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm
#define MPRT_INCOMING \
  void *buf, MPRT_COUNT count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm
#define MPRT_EXCHANGE                                                                      \
  const void *sendbuf, MPRT_COUNT sendcount, MPI_Datatype sendtype, int dest, int sendtag, \
      void *recvbuf, MPRT_COUNT recvcount, MPI_Datatype recvtype, int source, int recvtag, \
      MPI_Comm comm
#define MPRT_REPLACE                                                                     \
  void *buf, MPRT_COUNT count, MPI_Datatype datatype, int dest, int sendtag, int source, \
      int recvtag, MPI_Comm comm
MPRT_COUNTED(Send, MPRT_OUTGOING);
MPRT_COUNTED(Isend, MPRT_OUTGOING, MPI_Request* request);
MPRT_COUNTED(Send_init, MPRT_OUTGOING, MPI_Request* request);
MPRT_COUNTED(Bsend, MPRT_OUTGOING);
MPRT_COUNTED(Ibsend, MPRT_OUTGOING, MPI_Request* request);
MPRT_COUNTED(Bsend_init, MPRT_OUTGOING, MPI_Request* request);
MPRT_COUNTED(Ssend, MPRT_OUTGOING);
MPRT_COUNTED(Issend, MPRT_OUTGOING, MPI_Request* request);
MPRT_COUNTED(Ssend_init, MPRT_OUTGOING, MPI_Request* request);
MPRT_COUNTED(Rsend, MPRT_OUTGOING);
MPRT_COUNTED(Irsend, MPRT_OUTGOING, MPI_Request* request);
MPRT_COUNTED(Rsend_init, MPRT_OUTGOING, MPI_Request* request);
MPRT_COUNTED(Recv, MPRT_INCOMING, MPI_Status* status);
MPRT_COUNTED(Irecv, MPRT_INCOMING, MPI_Request* request);
MPRT_COUNTED(Recv_init, MPRT_INCOMING, MPI_Request* request);
MPRT_COUNTED(Sendrecv, MPRT_EXCHANGE, MPI_Status* status);
MPRT_COUNTED(Isendrecv, MPRT_EXCHANGE, MPI_Request* request);
MPRT_COUNTED(Sendrecv_replace, MPRT_REPLACE, MPI_Status* status);
MPRT_COUNTED(Isendrecv_replace, MPRT_REPLACE, MPI_Request* request);
MPRT_COUNTED(Mrecv, void* buf, MPRT_COUNT count, MPI_Datatype datatype, MPI_Message* message,
             MPI_Status* status);
MPRT_COUNTED(Imrecv, void* buf, MPRT_COUNT count, MPI_Datatype datatype, MPI_Message* message,
             MPI_Request* request);
MPRT_COUNTED(Buffer_attach, void* buffer, MPRT_COUNT size);
MPRT_COUNTED(Buffer_detach, void* buffer_addr, MPRT_COUNT* size);
MPRT_COUNTED(Comm_attach_buffer, MPI_Comm comm, void* buffer, MPRT_COUNT size);
MPRT_COUNTED(Comm_detach_buffer, MPI_Comm comm, void* buffer_addr, MPRT_COUNT* size);
MPRT_COUNTED(Get_count, const MPI_Status* status, MPI_Datatype datatype, MPRT_COUNT* count);
MPRT_COUNTED(Get_elements, const MPI_Status* status, MPI_Datatype datatype, MPRT_COUNT* count);
MPRT_COUNTED(Status_set_elements, MPI_Status* status, MPI_Datatype datatype, MPRT_COUNT count);

/* Datatypes */
MPRT_COUNTED(Type_contiguous, MPRT_COUNT count, MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_COUNTED(Type_vector, MPRT_COUNT count, MPRT_COUNT blocklength, MPRT_COUNT stride,
             MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_COUNTED(Type_create_hvector, MPRT_COUNT count, MPRT_COUNT blocklength, MPRT_BYTES stride,
             MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_COUNTED(Type_indexed, MPRT_COUNT count, const MPRT_COUNT blocklengths[],
             const MPRT_COUNT displacements[], MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_COUNTED(Type_create_hindexed, MPRT_COUNT count, const MPRT_COUNT blocklengths[],
             const MPRT_BYTES displacements[], MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_COUNTED(Type_create_indexed_block, MPRT_COUNT count, MPRT_COUNT blocklength,
             const MPRT_COUNT displacements[], MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_COUNTED(Type_create_hindexed_block, MPRT_COUNT count, MPRT_COUNT blocklength,
             const MPRT_BYTES displacements[], MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_COUNTED(Type_create_struct, MPRT_COUNT count, const MPRT_COUNT blocklengths[],
             const MPRT_BYTES displacements[], const MPI_Datatype types[], MPI_Datatype* newtype);
MPRT_COUNTED(Type_create_subarray, int ndims, const MPRT_COUNT sizes[], const MPRT_COUNT subsizes[],
             const MPRT_COUNT starts[], int order, MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_COUNTED(Type_create_darray, int size, int rank, int ndims, const MPRT_COUNT gsizes[],
             const int distribs[], const int dargs[], const int psizes[], int order,
             MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_COUNTED(Type_create_resized, MPI_Datatype oldtype, MPRT_BYTES lb, MPRT_BYTES extent,
             MPI_Datatype* newtype);
MPRT_COUNTED(Type_size, MPI_Datatype datatype, MPRT_COUNT* size);
MPRT_COUNTED(Type_get_extent, MPI_Datatype datatype, MPRT_BYTES* lb, MPRT_BYTES* extent);
MPRT_COUNTED(Type_get_true_extent, MPI_Datatype datatype, MPRT_BYTES* true_lb,
             MPRT_BYTES* true_extent);
MPRT_COUNTED(Pack, const void* inbuf, MPRT_COUNT incount, MPI_Datatype datatype, void* outbuf,
             MPRT_COUNT outsize, MPRT_COUNT* position, MPI_Comm comm);
MPRT_COUNTED(Unpack, const void* inbuf, MPRT_COUNT insize, MPRT_COUNT* position, void* outbuf,
             MPRT_COUNT outcount, MPI_Datatype datatype, MPI_Comm comm);
MPRT_COUNTED(Pack_size, MPRT_COUNT incount, MPI_Datatype datatype, MPI_Comm comm, MPRT_COUNT* size);
MPRT_COUNTED(Pack_external, const char* datarep, const void* inbuf, MPRT_COUNT incount,
             MPI_Datatype datatype, void* outbuf, MPRT_BYTES outsize, MPRT_BYTES* position);
MPRT_COUNTED(Unpack_external, const char* datarep, const void* inbuf, MPRT_BYTES insize,
             MPRT_BYTES* position, void* outbuf, MPRT_COUNT outcount, MPI_Datatype datatype);
MPRT_COUNTED(Pack_external_size, const char* datarep, MPRT_COUNT incount, MPI_Datatype datatype,
             MPRT_BYTES* size);

/* Collectives: blocking, nonblocking and persistent */
#define MPRT_COLLECTIVE(blocking, nonblocking, ...)                            \
  MPRT_COUNTED(blocking, __VA_ARGS__, MPI_Comm comm);                          \
  MPRT_COUNTED(nonblocking, __VA_ARGS__, MPI_Comm comm, MPI_Request* request); \
  MPRT_COUNTED(blocking##_init, __VA_ARGS__, MPI_Comm comm, MPI_Info info, MPI_Request* request)
#define MPRT_SEND const void *sendbuf, MPRT_COUNT sendcount, MPI_Datatype sendtype
#define MPRT_RECV void *recvbuf, MPRT_COUNT recvcount, MPI_Datatype recvtype
#define MPRT_SENDV                                                                       \
  const void *sendbuf, const MPRT_COUNT sendcounts[], const MPRT_DISPLACEMENT sdispls[], \
      MPI_Datatype sendtype
#define MPRT_RECVV                                                                 \
  void *recvbuf, const MPRT_COUNT recvcounts[], const MPRT_DISPLACEMENT rdispls[], \
      MPI_Datatype recvtype
#define MPRT_REDUCE \
  const void *sendbuf, void *recvbuf, MPRT_COUNT count, MPI_Datatype datatype, MPI_Op op
MPRT_COLLECTIVE(Bcast, Ibcast, void* buffer, MPRT_COUNT count, MPI_Datatype datatype, int root);
MPRT_COLLECTIVE(Gather, Igather, MPRT_SEND, MPRT_RECV, int root);
MPRT_COLLECTIVE(Gatherv, Igatherv, MPRT_SEND, MPRT_RECVV, int root);
MPRT_COLLECTIVE(Scatter, Iscatter, MPRT_SEND, MPRT_RECV, int root);
MPRT_COLLECTIVE(Scatterv, Iscatterv, MPRT_SENDV, MPRT_RECV, int root);
MPRT_COLLECTIVE(Allgather, Iallgather, MPRT_SEND, MPRT_RECV);
MPRT_COLLECTIVE(Allgatherv, Iallgatherv, MPRT_SEND, MPRT_RECVV);
MPRT_COLLECTIVE(Alltoall, Ialltoall, MPRT_SEND, MPRT_RECV);
MPRT_COLLECTIVE(Alltoallv, Ialltoallv, MPRT_SENDV, MPRT_RECVV);
MPRT_COLLECTIVE(Alltoallw, Ialltoallw, const void* sendbuf, const MPRT_COUNT sendcounts[],
                const MPRT_DISPLACEMENT sdispls[], const MPI_Datatype sendtypes[], void* recvbuf,
                const MPRT_COUNT recvcounts[], const MPRT_DISPLACEMENT rdispls[],
                const MPI_Datatype recvtypes[]);
MPRT_COLLECTIVE(Reduce, Ireduce, MPRT_REDUCE, int root);
MPRT_COLLECTIVE(Allreduce, Iallreduce, MPRT_REDUCE);
MPRT_COLLECTIVE(Scan, Iscan, MPRT_REDUCE);
MPRT_COLLECTIVE(Exscan, Iexscan, MPRT_REDUCE);
MPRT_COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, MPRT_REDUCE);
MPRT_COLLECTIVE(Reduce_scatter, Ireduce_scatter, const void* sendbuf, void* recvbuf,
                const MPRT_COUNT recvcounts[], MPI_Datatype datatype, MPI_Op op);
MPRT_COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, MPRT_SEND, MPRT_RECV);
MPRT_COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, MPRT_SEND, MPRT_RECVV);
MPRT_COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, MPRT_SEND, MPRT_RECV);
MPRT_COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, MPRT_SENDV, MPRT_RECVV);
MPRT_COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, const void* sendbuf,
                const MPRT_COUNT sendcounts[], const MPI_Aint sdispls[],
                const MPI_Datatype sendtypes[], void* recvbuf, const MPRT_COUNT recvcounts[],
                const MPI_Aint rdispls[], const MPI_Datatype recvtypes[]);
MPRT_COUNTED(Reduce_local, MPRT_REDUCE);

#undef MPRT_OUTGOING
#undef MPRT_INCOMING
#undef MPRT_EXCHANGE
#undef MPRT_REPLACE
#undef MPRT_COLLECTIVE
#undef MPRT_SEND
#undef MPRT_RECV
#undef MPRT_SENDV
#undef MPRT_RECVV
#undef MPRT_REDUCE
#undef MPRT_COUNTED
#undef MPRT_COUNT
#undef MPRT_DISPLACEMENT
#undef MPRT_BYTES
