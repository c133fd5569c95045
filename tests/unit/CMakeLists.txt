pkg_check_modules(CUNIT REQUIRED IMPORTED_TARGET cunit)

foreach(name ack_rules channel codec common dead_space frame gateway journal kv_crash kv_space loop openwire options page proposer repair role round_trips selector spool upgrade)
  add_executable(test-${name} main.c test_${name}.c)
  target_link_libraries(test-${name} PRIVATE broker common_os store_rocksdb PkgConfig::CUNIT)
  add_test(NAME unit_${name} COMMAND test-${name})
endforeach()

add_executable(test-backup main.c test_backup.c)
target_link_libraries(test-backup PRIVATE backup backup_offline broker common_os store_rocksdb PkgConfig::CUNIT)
add_test(NAME unit_backup COMMAND test-backup)

add_library(unit_pair STATIC inbox.c pair.c)
target_link_libraries(unit_pair PUBLIC core PkgConfig::CUNIT)
foreach(name core declared dispatch drops mixture routing stream timing work)
  add_executable(test-${name} main.c test_${name}.c)
  target_link_libraries(test-${name} PRIVATE unit_pair common_os)
  add_test(NAME unit_${name} COMMAND test-${name})
endforeach()
