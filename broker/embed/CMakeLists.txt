add_library(libtandemq-broker SHARED embed.c)
target_include_directories(libtandemq-broker PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(libtandemq-broker PUBLIC libtandemq PRIVATE admin broker broker_mode_loader common_os store_rocksdb)
tandemq_public_library(libtandemq-broker broker tandemq-broker)
set_target_properties(libtandemq-broker PROPERTIES INSTALL_RPATH $ORIGIN)
tandemq_strict(libtandemq-broker)

configure_file(tandemq-broker.pc.in tandemq-broker.pc @ONLY)
install(TARGETS libtandemq-broker EXPORT TandemQBroker)
install(EXPORT TandemQBroker NAMESPACE TandemQ:: DESTINATION ${TANDEMQ_INSTALL_CMAKEDIR})
install(FILES include/tandemq_broker.h TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tandemq-broker.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TANDEMQ_TESTS)
  add_executable(embedding-scenarios ${PROJECT_SOURCE_DIR}/tests/process/embedding_scenarios.c
                 ${PROJECT_SOURCE_DIR}/tests/process/library_support.c)
  target_link_libraries(embedding-scenarios PRIVATE libtandemq-broker Threads::Threads)
endif()
