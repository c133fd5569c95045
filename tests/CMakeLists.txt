add_subdirectory(sim)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cluster/CMakeLists.txt)
  add_subdirectory(cluster)
endif()
