# A program links store_rocksdb for kv.h, or the simulator.
tandemq_library(store
  SOURCES address_book.c batch.c checkpoint.c compaction.c dead_space.c epochs.c identity.c journal.c journal_check.c
          journal_reader.c journal_recovery.c lock_owner.c scrub.c segment.c snapshot.c space.c store.c
  LINKS proto_channel)

# For a folder that no broker has open.
tandemq_library(store_offline SOURCES draft.c offline.c LINKS store)

add_library(store_rocksdb OBJECT kv_rocksdb.c kv_rocksdb_read.c kv_rocksdb_write.c)
target_link_libraries(store_rocksdb PUBLIC common ${ROCKSDB_LIBRARY})
tandemq_strict(store_rocksdb)
