whelk_unit_test(shm/shm LINKS whelk_shm)
