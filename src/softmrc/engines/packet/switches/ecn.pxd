cpdef bint marks(double depth, double least, double most, double top_chance, double draw) noexcept
