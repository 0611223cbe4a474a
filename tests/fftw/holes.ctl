; Air holes in a triangular lattice: two dimensions, both polarisations.
(set! geometry-lattice (make lattice (size 1 1 no-size) (basis1 (/ (sqrt 3) 2) 0.5) (basis2 (/ (sqrt 3) 2) -0.5)))
(set! default-material (make dielectric (epsilon 12)))
(set! geometry (list (make cylinder (center 0 0 0) (radius 0.42) (height infinity) (material air))))
(set! k-points (list (vector3 0 0.5 0) (vector3 -0.3 0.3 0)))
(set! resolution 45) (set! num-bands 5) (set! tolerance 1e-10) (set! deterministic? true)
(run-te)
(run-tm)
