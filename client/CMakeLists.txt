add_library(client_objects OBJECT
  library/atlas.c library/attributes.c library/body_marks.c library/choice.c library/client.c library/consumer.c
  library/consumer_options.c library/destination.c library/feed.c library/held.c library/lane.c
  library/listener.c library/listener_options.c library/listener_worker.c library/lookup.c library/message.c
  library/options.c library/outbox.c library/pool.c library/producer.c library/properties.c library/receive.c
  library/request.c library/resume.c library/search.c library/session.c library/settle.c library/status.c
  library/transaction.c library/vm.c library/watch.c library/wire.c)
target_include_directories(client_objects PUBLIC include)
target_link_libraries(client_objects PUBLIC proto common_tls Threads::Threads)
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
  SOURCES cli/api.c cli/backup.c cli/bench.c cli/bench_body.c cli/bench_producer.c cli/bench_report.c
          cli/bench_subscriber.c cli/cli.c cli/clients.c cli/create.c cli/definitions.c cli/destinations.c
          cli/drain.c cli/exchange.c cli/groups.c cli/spanning.c
          cli/histogram.c cli/json.c cli/lines.c cli/listing.c cli/main.c cli/operate.c cli/receive.c cli/send.c
          cli/siblings.c cli/status.c cli/streams.c cli/unsubscribe.c cli/users.c cli/view.c cli/votes.c
  LINKS client_objects common_json common_curl common_options)

# The tests with real processes run this against the shared library.
if(TANDEMQ_TESTS)
  set(scenarios library_groups.c library_listeners.c library_scenarios.c library_semantics.c library_support.c)
  list(TRANSFORM scenarios PREPEND ${PROJECT_SOURCE_DIR}/tests/process/)
  add_executable(library-scenarios ${scenarios})
  target_link_libraries(library-scenarios PRIVATE libtandemq Threads::Threads)
  tandemq_strict(library-scenarios)
endif()
