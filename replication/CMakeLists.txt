tandemq_library(replication
  SOURCES applier.c arbiter.c catalog_feed.c liveness.c mode.c nameserver_client.c pair.c proposer.c receiver.c replica.c
          replication_listener.c replication_server.c role.c role_liveness.c
          role_master.c role_order.c role_report.c sender.c standalone.c upgrade.c
  LINKS store)
add_subdirectory(outside)
