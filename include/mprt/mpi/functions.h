/* Part of <mpi.h>: the functions that have one form. MPRT_MPI(Name, ...) is int MPI_Name(...). */

/* Start, end and environment */
MPRT_MPI(Init, int* argc, char*** argv);
MPRT_MPI(Init_thread, int* argc, char*** argv, int required, int* provided);
MPRT_MPI(Initialized, int* flag);
MPRT_MPI(Finalize, void);
MPRT_MPI(Finalized, int* flag);
MPRT_MPI(Abort, MPI_Comm comm, int errorcode);
MPRT_MPI(Query_thread, int* provided);
MPRT_MPI(Is_thread_main, int* flag);
MPRT_MPI(Get_version, int* version, int* subversion);
MPRT_MPI(Get_library_version, char* version, int* resultlen);
MPRT_MPI(Abi_get_version, int* abi_major, int* abi_minor);
MPRT_MPI(Abi_get_info, MPI_Info* info);
MPRT_MPI(Get_processor_name, char* name, int* resultlen);
MPRT_MPI(Alloc_mem, MPI_Aint size, MPI_Info info, void* baseptr);
MPRT_MPI(Free_mem, void* base);
MPRT_MPI(Pcontrol, int level, ...);
MPRT_RETURNING(double, Wtime, void);
MPRT_RETURNING(double, Wtick, void);

/* Errors */
MPRT_MPI(Error_class, int errorcode, int* errorclass);
MPRT_MPI(Error_string, int errorcode, char* string, int* resultlen);
MPRT_MPI(Add_error_class, int* errorclass);
MPRT_MPI(Add_error_code, int errorclass, int* errorcode);
MPRT_MPI(Add_error_string, int errorcode, const char* string);
MPRT_MPI(Remove_error_class, int errorclass);
MPRT_MPI(Remove_error_code, int errorcode);
MPRT_MPI(Remove_error_string, int errorcode);
MPRT_MPI(Comm_create_errhandler, MPI_Comm_errhandler_function* function,
         MPI_Errhandler* errhandler);
MPRT_MPI(Comm_set_errhandler, MPI_Comm comm, MPI_Errhandler errhandler);
MPRT_MPI(Comm_get_errhandler, MPI_Comm comm, MPI_Errhandler* errhandler);
MPRT_MPI(Comm_call_errhandler, MPI_Comm comm, int errorcode);
MPRT_MPI(Errhandler_free, MPI_Errhandler* errhandler);

/* Probes and buffered sends */
MPRT_MPI(Probe, int source, int tag, MPI_Comm comm, MPI_Status* status);
MPRT_MPI(Iprobe, int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status);
MPRT_MPI(Mprobe, int source, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status);
MPRT_MPI(Improbe, int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message,
         MPI_Status* status);
MPRT_MPI(Buffer_flush, void);
MPRT_MPI(Buffer_iflush, MPI_Request* request);
MPRT_MPI(Comm_flush_buffer, MPI_Comm comm);
MPRT_MPI(Comm_iflush_buffer, MPI_Comm comm, MPI_Request* request);

/* Requests */
MPRT_MPI(Wait, MPI_Request* request, MPI_Status* status);
MPRT_MPI(Waitall, int count, MPI_Request requests[], MPI_Status* statuses);
MPRT_MPI(Waitany, int count, MPI_Request requests[], int* index, MPI_Status* status);
MPRT_MPI(Waitsome, int incount, MPI_Request requests[], int* outcount, int indices[],
         MPI_Status* statuses);
MPRT_MPI(Test, MPI_Request* request, int* flag, MPI_Status* status);
MPRT_MPI(Testall, int count, MPI_Request requests[], int* flag, MPI_Status* statuses);
MPRT_MPI(Testany, int count, MPI_Request requests[], int* index, int* flag, MPI_Status* status);
MPRT_MPI(Testsome, int incount, MPI_Request requests[], int* outcount, int indices[],
         MPI_Status* statuses);
MPRT_MPI(Request_get_status, MPI_Request request, int* flag, MPI_Status* status);
MPRT_MPI(Request_get_status_all, int count, const MPI_Request requests[], int* flag,
         MPI_Status* statuses);
MPRT_MPI(Request_get_status_any, int count, const MPI_Request requests[], int* index, int* flag,
         MPI_Status* status);
MPRT_MPI(Request_get_status_some, int incount, const MPI_Request requests[], int* outcount,
         int indices[], MPI_Status* statuses);
MPRT_MPI(Request_free, MPI_Request* request);
MPRT_MPI(Cancel, MPI_Request* request);
MPRT_MPI(Start, MPI_Request* request);
MPRT_MPI(Startall, int count, MPI_Request requests[]);
MPRT_MPI(Grequest_start, MPI_Grequest_query_function* query_fn, MPI_Grequest_free_function* free_fn,
         MPI_Grequest_cancel_function* cancel_fn, void* extra_state, MPI_Request* request);
MPRT_MPI(Grequest_complete, MPI_Request request);

/* Statuses */
MPRT_MPI(Test_cancelled, const MPI_Status* status, int* flag);
MPRT_MPI(Status_set_cancelled, MPI_Status* status, int flag);
MPRT_MPI(Status_get_source, const MPI_Status* status, int* source);
MPRT_MPI(Status_get_tag, const MPI_Status* status, int* tag);
MPRT_MPI(Status_get_error, const MPI_Status* status, int* error);
MPRT_MPI(Status_set_source, MPI_Status* status, int source);
MPRT_MPI(Status_set_tag, MPI_Status* status, int tag);
MPRT_MPI(Status_set_error, MPI_Status* status, int error);
MPRT_MPI(Get_elements_x, const MPI_Status* status, MPI_Datatype datatype, MPI_Count* count);
MPRT_MPI(Status_set_elements_x, MPI_Status* status, MPI_Datatype datatype, MPI_Count count);

/* Datatypes */
MPRT_MPI(Type_commit, MPI_Datatype* datatype);
MPRT_MPI(Type_free, MPI_Datatype* datatype);
MPRT_MPI(Type_dup, MPI_Datatype oldtype, MPI_Datatype* newtype);
MPRT_MPI(Type_match_size, int typeclass, int size, MPI_Datatype* datatype);
MPRT_MPI(Type_create_f90_integer, int r, MPI_Datatype* newtype);
MPRT_MPI(Type_create_f90_real, int p, int r, MPI_Datatype* newtype);
MPRT_MPI(Type_create_f90_complex, int p, int r, MPI_Datatype* newtype);
MPRT_MPI(Type_get_value_index, MPI_Datatype value_type, MPI_Datatype index_type,
         MPI_Datatype* pair_type);
MPRT_MPI(Type_size_x, MPI_Datatype datatype, MPI_Count* size);
MPRT_MPI(Type_get_extent_x, MPI_Datatype datatype, MPI_Count* lb, MPI_Count* extent);
MPRT_MPI(Type_get_true_extent_x, MPI_Datatype datatype, MPI_Count* true_lb, MPI_Count* true_extent);
MPRT_MPI(Type_get_envelope, MPI_Datatype datatype, int* num_integers, int* num_addresses,
         int* num_datatypes, int* combiner);
MPRT_MPI(Type_get_envelope_c, MPI_Datatype datatype, MPI_Count* num_integers,
         MPI_Count* num_addresses, MPI_Count* num_large_counts, MPI_Count* num_datatypes,
         int* combiner);
MPRT_MPI(Type_get_contents, MPI_Datatype datatype, int max_integers, int max_addresses,
         int max_datatypes, int integers[], MPI_Aint addresses[], MPI_Datatype datatypes[]);
MPRT_MPI(Type_get_contents_c, MPI_Datatype datatype, MPI_Count max_integers,
         MPI_Count max_addresses, MPI_Count max_large_counts, MPI_Count max_datatypes,
         int integers[], MPI_Aint addresses[], MPI_Count large_counts[], MPI_Datatype datatypes[]);
MPRT_MPI(Get_address, const void* location, MPI_Aint* address);
MPRT_RETURNING(MPI_Aint, Aint_add, MPI_Aint base, MPI_Aint disp);
MPRT_RETURNING(MPI_Aint, Aint_diff, MPI_Aint addr1, MPI_Aint addr2);

/* Collectives and reduction operations */
MPRT_MPI(Barrier, MPI_Comm comm);
MPRT_MPI(Ibarrier, MPI_Comm comm, MPI_Request* request);
MPRT_MPI(Barrier_init, MPI_Comm comm, MPI_Info info, MPI_Request* request);
MPRT_MPI(Op_create, MPI_User_function* user_fn, int commute, MPI_Op* op);
MPRT_MPI(Op_create_c, MPI_User_function_c* user_fn, int commute, MPI_Op* op);
MPRT_MPI(Op_commutative, MPI_Op op, int* commute);
MPRT_MPI(Op_free, MPI_Op* op);

/* Groups */
MPRT_MPI(Group_size, MPI_Group group, int* size);
MPRT_MPI(Group_rank, MPI_Group group, int* rank);
MPRT_MPI(Group_translate_ranks, MPI_Group group1, int n, const int ranks1[], MPI_Group group2,
         int ranks2[]);
MPRT_MPI(Group_compare, MPI_Group group1, MPI_Group group2, int* result);
MPRT_MPI(Group_union, MPI_Group group1, MPI_Group group2, MPI_Group* newgroup);
MPRT_MPI(Group_intersection, MPI_Group group1, MPI_Group group2, MPI_Group* newgroup);
MPRT_MPI(Group_difference, MPI_Group group1, MPI_Group group2, MPI_Group* newgroup);
MPRT_MPI(Group_incl, MPI_Group group, int n, const int ranks[], MPI_Group* newgroup);
MPRT_MPI(Group_excl, MPI_Group group, int n, const int ranks[], MPI_Group* newgroup);
MPRT_MPI(Group_range_incl, MPI_Group group, int n, int ranges[][3], MPI_Group* newgroup);
MPRT_MPI(Group_range_excl, MPI_Group group, int n, int ranges[][3], MPI_Group* newgroup);
MPRT_MPI(Group_free, MPI_Group* group);

/* Communicators */
MPRT_MPI(Comm_size, MPI_Comm comm, int* size);
MPRT_MPI(Comm_rank, MPI_Comm comm, int* rank);
MPRT_MPI(Comm_group, MPI_Comm comm, MPI_Group* group);
MPRT_MPI(Comm_compare, MPI_Comm comm1, MPI_Comm comm2, int* result);
MPRT_MPI(Comm_dup, MPI_Comm comm, MPI_Comm* newcomm);
MPRT_MPI(Comm_dup_with_info, MPI_Comm comm, MPI_Info info, MPI_Comm* newcomm);
MPRT_MPI(Comm_idup, MPI_Comm comm, MPI_Comm* newcomm, MPI_Request* request);
MPRT_MPI(Comm_idup_with_info, MPI_Comm comm, MPI_Info info, MPI_Comm* newcomm,
         MPI_Request* request);
MPRT_MPI(Comm_create, MPI_Comm comm, MPI_Group group, MPI_Comm* newcomm);
MPRT_MPI(Comm_create_group, MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* newcomm);
MPRT_MPI(Comm_split, MPI_Comm comm, int color, int key, MPI_Comm* newcomm);
MPRT_MPI(Comm_split_type, MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm* newcomm);
MPRT_MPI(Comm_free, MPI_Comm* comm);
MPRT_MPI(Comm_get_parent, MPI_Comm* parent);
MPRT_MPI(Comm_set_info, MPI_Comm comm, MPI_Info info);
MPRT_MPI(Comm_get_info, MPI_Comm comm, MPI_Info* info_used);
MPRT_MPI(Comm_test_inter, MPI_Comm comm, int* flag);
MPRT_MPI(Comm_remote_size, MPI_Comm comm, int* size);
MPRT_MPI(Comm_remote_group, MPI_Comm comm, MPI_Group* group);
MPRT_MPI(Intercomm_create, MPI_Comm local_comm, int local_leader, MPI_Comm peer_comm,
         int remote_leader, int tag, MPI_Comm* newintercomm);
MPRT_MPI(Comm_create_from_group, MPI_Group group, const char* stringtag, MPI_Info info,
         MPI_Errhandler errhandler, MPI_Comm* newcomm);
MPRT_MPI(Intercomm_create_from_groups, MPI_Group local_group, int local_leader,
         MPI_Group remote_group, int remote_leader, const char* stringtag, MPI_Info info,
         MPI_Errhandler errhandler, MPI_Comm* newintercomm);
MPRT_MPI(Intercomm_merge, MPI_Comm intercomm, int high, MPI_Comm* newintracomm);

/* Names and attributes */
#define MPRT_CACHING(Kind, Handle)                                                        \
  MPRT_MPI(Kind##_set_name, Handle object, const char* name);                             \
  MPRT_MPI(Kind##_get_name, Handle object, char* name, int* resultlen);                   \
  MPRT_MPI(Kind##_create_keyval, MPI_##Kind##_copy_attr_function* copy_fn,                \
           MPI_##Kind##_delete_attr_function* delete_fn, int* keyval, void* extra_state); \
  MPRT_MPI(Kind##_free_keyval, int* keyval);                                              \
  MPRT_MPI(Kind##_set_attr, Handle object, int keyval, void* value);                      \
  MPRT_MPI(Kind##_get_attr, Handle object, int keyval, void* value, int* flag);           \
  MPRT_MPI(Kind##_delete_attr, Handle object, int keyval)
MPRT_CACHING(Comm, MPI_Comm);
MPRT_CACHING(Type, MPI_Datatype);
#undef MPRT_CACHING
MPRT_MPI(Keyval_create, MPI_Copy_function* copy_fn, MPI_Delete_function* delete_fn, int* keyval,
         void* extra_state);
MPRT_MPI(Keyval_free, int* keyval);
MPRT_MPI(Attr_put, MPI_Comm comm, int keyval, void* value);
MPRT_MPI(Attr_get, MPI_Comm comm, int keyval, void* value, int* flag);
MPRT_MPI(Attr_delete, MPI_Comm comm, int keyval);

/* Info objects */
MPRT_MPI(Info_create, MPI_Info* info);
MPRT_MPI(Info_create_env, int argc, char* argv[], MPI_Info* info);
MPRT_MPI(Info_dup, MPI_Info info, MPI_Info* newinfo);
MPRT_MPI(Info_free, MPI_Info* info);
MPRT_MPI(Info_set, MPI_Info info, const char* key, const char* value);
MPRT_MPI(Info_delete, MPI_Info info, const char* key);
MPRT_MPI(Info_get, MPI_Info info, const char* key, int valuelen, char* value, int* flag);
MPRT_MPI(Info_get_string, MPI_Info info, const char* key, int* buflen, char* value, int* flag);
MPRT_MPI(Info_get_valuelen, MPI_Info info, const char* key, int* valuelen, int* flag);
MPRT_MPI(Info_get_nkeys, MPI_Info info, int* nkeys);
MPRT_MPI(Info_get_nthkey, MPI_Info info, int n, char* key);

/* Topologies. Weights are pointers, not arrays, because they may be MPI_UNWEIGHTED. */
MPRT_MPI(Topo_test, MPI_Comm comm, int* status);
MPRT_MPI(Dims_create, int nnodes, int ndims, int dims[]);
MPRT_MPI(Cart_create, MPI_Comm comm, int ndims, const int dims[], const int periods[], int reorder,
         MPI_Comm* newcomm);
MPRT_MPI(Cart_map, MPI_Comm comm, int ndims, const int dims[], const int periods[], int* newrank);
MPRT_MPI(Cart_sub, MPI_Comm comm, const int remain_dims[], MPI_Comm* newcomm);
MPRT_MPI(Cartdim_get, MPI_Comm comm, int* ndims);
MPRT_MPI(Cart_get, MPI_Comm comm, int maxdims, int dims[], int periods[], int coords[]);
MPRT_MPI(Cart_rank, MPI_Comm comm, const int coords[], int* rank);
MPRT_MPI(Cart_coords, MPI_Comm comm, int rank, int maxdims, int coords[]);
MPRT_MPI(Cart_shift, MPI_Comm comm, int direction, int disp, int* rank_source, int* rank_dest);
MPRT_MPI(Graph_create, MPI_Comm comm, int nnodes, const int index[], const int edges[], int reorder,
         MPI_Comm* newcomm);
MPRT_MPI(Graph_map, MPI_Comm comm, int nnodes, const int index[], const int edges[], int* newrank);
MPRT_MPI(Graphdims_get, MPI_Comm comm, int* nnodes, int* nedges);
MPRT_MPI(Graph_get, MPI_Comm comm, int maxindex, int maxedges, int index[], int edges[]);
MPRT_MPI(Graph_neighbors_count, MPI_Comm comm, int rank, int* nneighbors);
MPRT_MPI(Graph_neighbors, MPI_Comm comm, int rank, int maxneighbors, int neighbors[]);
MPRT_MPI(Dist_graph_create, MPI_Comm comm, int n, const int sources[], const int degrees[],
         const int destinations[], const int* weights, MPI_Info info, int reorder,
         MPI_Comm* newcomm);
MPRT_MPI(Dist_graph_create_adjacent, MPI_Comm comm, int indegree, const int sources[],
         const int* sourceweights, int outdegree, const int destinations[], const int* destweights,
         MPI_Info info, int reorder, MPI_Comm* newcomm);
MPRT_MPI(Dist_graph_neighbors_count, MPI_Comm comm, int* indegree, int* outdegree, int* weighted);
MPRT_MPI(Dist_graph_neighbors, MPI_Comm comm, int maxindegree, int sources[], int* sourceweights,
         int maxoutdegree, int destinations[], int* destweights);

/* Handles as integers */
#define MPRT_CONVERSIONS(Kind, Handle)                 \
  MPRT_RETURNING(int, Kind##_toint, Handle handle);    \
  MPRT_RETURNING(Handle, Kind##_fromint, int handle);  \
  MPRT_RETURNING(MPI_Fint, Kind##_c2f, Handle handle); \
  MPRT_RETURNING(Handle, Kind##_f2c, MPI_Fint handle)
MPRT_CONVERSIONS(Comm, MPI_Comm);
MPRT_CONVERSIONS(Errhandler, MPI_Errhandler);
MPRT_CONVERSIONS(File, MPI_File);
MPRT_CONVERSIONS(Group, MPI_Group);
MPRT_CONVERSIONS(Info, MPI_Info);
MPRT_CONVERSIONS(Message, MPI_Message);
MPRT_CONVERSIONS(Op, MPI_Op);
MPRT_CONVERSIONS(Request, MPI_Request);
MPRT_CONVERSIONS(Type, MPI_Datatype);
MPRT_CONVERSIONS(Win, MPI_Win);
#undef MPRT_CONVERSIONS
MPRT_MPI(Status_c2f, const MPI_Status* c_status, MPI_Fint* f_status);
MPRT_MPI(Status_f2c, const MPI_Fint* f_status, MPI_Status* c_status);
