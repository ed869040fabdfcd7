# Embedded photos and drawn signs. The notebooks' own parameters are this profile's, except:
quickstart: {size: 320, budget: 96}
