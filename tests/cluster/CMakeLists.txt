add_executable(workload-client workload_client.c recorder.c)
target_link_libraries(workload-client PRIVATE libtandemq Threads::Threads)
tandemq_strict(workload-client)
