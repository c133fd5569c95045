# Stands in for common_os and store_rocksdb.
add_library(sim_world OBJECT disk.c kv.c loop.c network.c thread.c world.c)
target_link_libraries(sim_world PUBLIC common proto)
# A crash leaves a simulated process by longjmp, which the fortified version can take for an error.
target_compile_options(sim_world PRIVATE -U_FORTIFY_SOURCE)

add_executable(tandemq-sim clients.c cluster.c faults.c finish.c ledger.c liveness.c main.c referee.c scenarios.c
                           streamer.c)
file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.c)
target_sources(tandemq-sim PRIVATE ${conformance_sources})
target_link_libraries(tandemq-sim PRIVATE sim_world broker nameserver)
foreach(watched engine_open groups_save journal_advance_commit journal_truncate store_close store_open
                upgrade_may_raise)
  target_link_options(tandemq-sim PRIVATE LINKER:--wrap=${watched})
endforeach()

if(TANDEMQ_SANITIZE)
  set(seeds 100)
  set(scenario_seeds 2)
else()
  set(seeds 1000)
  set(scenario_seeds 20)
endif()
add_test(NAME sim_random COMMAND tandemq-sim --seeds ${seeds})
add_test(NAME sim_scenarios COMMAND tandemq-sim --scenario all --seeds ${scenario_seeds})
foreach(protocol amqp native openwire rocketmq stomp)
  add_test(NAME sim_conformance_${protocol} COMMAND tandemq-sim --protocol ${protocol} --seeds ${scenario_seeds})
endforeach()
add_test(NAME sim_replays_exactly COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-replay $<TARGET_FILE:tandemq-sim>)
