add_executable(workload-client workload_client.c recorder.c)
target_link_libraries(workload-client PRIVATE libtandemq Threads::Threads)
tandemq_strict(workload-client)

add_library(disk-faults MODULE disk_faults.c)
set_target_properties(disk-faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin PREFIX "")
tandemq_strict(disk-faults)
