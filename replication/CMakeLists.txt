tandemq_library(replication
  SOURCES applier.c arbiter.c directory.c door.c liveness.c port.c proposer.c receiver.c replica.c role.c
          role_liveness.c role_master.c role_order.c role_report.c roster.c sender.c upgrade.c
  LINKS store)
add_subdirectory(outside)
