tandemq_library(bridge
  SOURCES batch.c bridge.c drain.c finder.c forwarder.c marker.c outbox.c report.c settings.c target.c upstream.c
  LINKS protocol_native common_options)

# These block on real sockets, so only programs link them.
tandemq_library(bridge_sources
  SOURCES activemq.c blocking_socket.c sources.c
  LINKS bridge protocol_amqp protocol_openwire protocol_stomp common_tls)
if(LIBRABBITMQ_FOUND)
  target_sources(bridge_sources PRIVATE rabbitmq.c)
  target_include_directories(bridge_sources SYSTEM PRIVATE ${LIBRABBITMQ_INCLUDE_DIRS})
  target_compile_definitions(bridge_sources PRIVATE TANDEMQ_HAS_LIBRABBITMQ)
  target_link_libraries(bridge_sources PUBLIC common_library)
endif()
