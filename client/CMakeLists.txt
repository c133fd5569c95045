tandemq_library(client_net SOURCES net/frame_socket.c net/host_lookup.c LINKS proto common_tls Threads::Threads)

tandemq_library(client_cluster
  SOURCES cluster/api.c cluster/groups.c cluster/orders.c cluster/probe.c cluster/report.c cluster/view.c cluster/votes.c
          cluster/workflows.c
  LINKS client_net common_curl common_json)

add_library(client_objects OBJECT
  library/client.c
  library/base/options.c library/base/pool.c library/base/status.c library/base/vm.c
  library/connection/connection.c library/connection/pool.c library/connection/request.c
  library/connection/request_queue.c library/connection/search.c library/connection/transaction.c
  library/consumer/consumer.c library/consumer/options.c library/consumer/receive.c library/consumer/resume.c
  library/consumer/settle.c library/consumer/subscription.c library/consumer/unacked.c
  library/listener/listener.c library/listener/worker.c
  library/message/body_marks.c library/message/destination.c library/message/message.c library/message/properties.c
  library/routing/balancer.c library/routing/producer.c library/routing/route_cache.c library/routing/route_watch.c)
target_include_directories(client_objects PUBLIC include)
target_link_libraries(client_objects PUBLIC client_net)
tandemq_strict(client_objects)

add_library(libtandemq SHARED)
target_link_libraries(libtandemq PRIVATE client_objects)
target_include_directories(libtandemq INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
tandemq_public_library(libtandemq client tandemq)

# The file names its paths from its own place, so it stays right when the installed tree is moved.
file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tandemq.pc.in tandemq.pc @ONLY)
install(TARGETS libtandemq EXPORT TandemQClient INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT TandemQClient NAMESPACE TandemQ:: DESTINATION ${TANDEMQ_INSTALL_CMAKEDIR})
write_basic_package_version_file(TandemQConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ../cmake/TandemQConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/TandemQConfigVersion.cmake
        DESTINATION ${TANDEMQ_INSTALL_CMAKEDIR})
install(FILES include/tandemq.h TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tandemq.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

tandemq_program(tandemq
  SOURCES cli/cli.c cli/main.c
          cli/bench/bench.c cli/bench/body.c cli/bench/producer.c cli/bench/report.c cli/bench/subscriber.c
          cli/manage/backup.c cli/manage/definitions.c cli/manage/destinations.c cli/manage/listing.c
          cli/manage/lists.c cli/manage/operate.c cli/manage/status.c cli/manage/users.c cli/manage/workflows.c
          cli/messages/json.c cli/messages/lines.c cli/messages/receive.c cli/messages/send.c
  LINKS client_objects client_cluster common_options)
tandemq_hot(tandemq)

# The tests with real processes run this against the shared library.
if(TANDEMQ_TESTS)
  set(scenarios library_groups.c library_listeners.c library_scenarios.c library_semantics.c library_support.c)
  list(TRANSFORM scenarios PREPEND ${PROJECT_SOURCE_DIR}/tests/process/)
  add_executable(library-scenarios ${scenarios})
  target_link_libraries(library-scenarios PRIVATE libtandemq Threads::Threads)
  tandemq_strict(library-scenarios)
endif()
