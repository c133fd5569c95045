tandemq_library(broker
  SOURCES broker.c config.c engine.c page.c policies.c publisher.c repair.c site_config.c
  LINKS core store replication protocol_amqp protocol_native protocol_openwire protocol_rocketmq protocol_stomp
        bridge common_options)
tandemq_library(broker_site SOURCES site.c LINKS broker replication_outside)
tandemq_program(tandemq-broker
  SOURCES lobby.c main.c multicast.c
  LINKS admin bridge_sources broker broker_site common_os common_service store_rocksdb)
if(NOT TANDEMQ_SANITIZE AND NOT TANDEMQ_SANITIZE_THREADS)
  target_link_libraries(tandemq-broker PRIVATE PkgConfig::JEMALLOC)
endif()
