# Only for real processes. libcurl and libpq are loaded when they are asked for.
tandemq_library(replication_outside SOURCES etcd.c etcd_gateway.c shared.c LINKS replication common_curl common_json)
if(LIBPQ_FOUND)
  target_sources(replication_outside PRIVATE database.c database_master.c database_standby.c pq.c tables.c)
  target_include_directories(replication_outside SYSTEM PRIVATE ${LIBPQ_INCLUDE_DIRS})
  target_compile_definitions(replication_outside PUBLIC TANDEMQ_HAS_LIBPQ)
endif()
