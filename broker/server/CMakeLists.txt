tandemq_library(broker
  SOURCES broker.c config.c departure.c engine.c keepalived.c mode_config.c page.c policies.c protocols.c
          repair.c
  LINKS core store replication protocol_amqp protocol_native protocol_openwire protocol_rocketmq protocol_stomp
        bridge gateway common_options)
tandemq_library(broker_mode_loader SOURCES mode_loader.c LINKS broker replication_outside)
tandemq_program(tandemq-broker
  SOURCES main.c multicast.c store_lock_wait.c
  LINKS admin bridge_sources broker broker_mode_loader common_os common_service store_rocksdb)
tandemq_hot(tandemq-broker)
if(NOT TANDEMQ_SANITIZE AND NOT TANDEMQ_SANITIZE_THREADS)
  target_link_libraries(tandemq-broker PRIVATE -Wl,--push-state,--no-as-needed ${JEMALLOC_LINK_LIBRARIES} -Wl,--pop-state)
endif()
