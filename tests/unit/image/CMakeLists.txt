# tests/e2e/test_image_client.py compares the pixels of every kind of file with Pillow's.
foreach(name decode pixels)
  whelk_unit_test(image/${name} LINKS whelk_image)
endforeach()
