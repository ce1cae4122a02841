# Writes FILES to OUTPUT as C++ initialisers, each {path under ROOT, text}.
set(entries "")
foreach(file IN LISTS FILES)
  file(RELATIVE_PATH name ${ROOT} ${file})
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"ingot_file(${text})ingot_file\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${entries}")
