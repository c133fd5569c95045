tandemq_library(backup_format SOURCES format.c LINKS common)
tandemq_library(backup SOURCES producer.c LINKS backup_format store)

tandemq_library(backup_offline
  SOURCES audit.c backup_file.c progress.c verify.c
  LINKS backup_format core store_offline)
tandemq_program(tandemq-data SOURCES main.c LINKS backup_offline common_options common_os store_rocksdb)
