pkg_check_modules(CUNIT REQUIRED IMPORTED_TARGET cunit)

foreach(name common core frame journal kv_crash options proposer role selector)
  add_executable(test-${name} main.c test_${name}.c)
  target_link_libraries(test-${name} PRIVATE broker selector common_os store_rocksdb PkgConfig::CUNIT)
  add_test(NAME unit_${name} COMMAND test-${name})
endforeach()
